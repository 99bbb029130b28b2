"""Keeping libraries' warnings and logs from the user while a thread reads a file. They can quote the patient.

`warnings.catch_warnings` would silence every thread, and threads that leave it out of order keep its filters.
"""

import logging
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, cast

# These write through a handler of their own, or log an error that they go on to hide.
DIRECT_LOGGERS = ("nibabel.global", "pydicom.pixels.decoders.base")


class _Listener(threading.local):
    """A filter for both warnings and logs, which acts only on a thread that is listening."""

    heard: list[object] | None = None

    def match(self, message: object) -> bool:
        if self.heard is not None:
            self.heard.append(message)
        return self.heard is not None

    def filter(self, record: logging.LogRecord) -> bool:
        return record.name.startswith("eyebundles") or not self.match(record.msg)


_listener = _Listener()
_lock, _installed = threading.Lock(), ExitStack()
_blocks = 0  # that are open, on all threads


@contextmanager
def quietly() -> Iterator[list[object]]:
    """Gives the texts and exceptions that are held back. The last block to end removes the filters."""
    global _blocks
    with _lock:
        if not _blocks:
            _install()
        _blocks += 1
    outer = _listener.heard
    _listener.heard = [] if outer is None else outer
    try:
        yield _listener.heard
    finally:
        _listener.heard = outer
        with _lock:
            _blocks -= 1
            if not _blocks:
                _installed.close()


def _install() -> None:
    rule = ("ignore", _listener, Warning, None, 0)
    cast(list[Any], warnings.filters).insert(0, rule)
    _installed.callback(_remove, rule)
    for filterer in (*logging.root.handlers, logging.lastResort, *map(logging.getLogger, DIRECT_LOGGERS)):
        if filterer is not None:
            filterer.addFilter(_listener)
            _installed.callback(filterer.removeFilter, _listener)


def _remove(rule: object) -> None:
    with suppress(ValueError):  # other code has replaced the filters
        cast(list[Any], warnings.filters).remove(rule)
