"""Keeping freed memory during a run. By default glibc returns each large array's pages, and faults them in again."""

import ctypes
import platform
import sys
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD, M_MMAP_MAX = -1, -2, -3, -4  # see mallopt(3)
# Each one's value during a run and after it. Once set, the thresholds stop adapting, so they end where they could get.
SETTINGS = {
    M_TRIM_THRESHOLD: (2**31 - 1, 64 << 20),
    M_TOP_PAD: (64 << 20, 128 << 10),  # this much keeps a thread's spare heap
    M_MMAP_THRESHOLD: (32 << 20, 32 << 20),
    M_MMAP_MAX: (0, 65536),
}
_lock, _runs = threading.Lock(), Counter[int]()  # that need each parameter
_claimed = threading.Event()


def claim_process() -> None:
    """For a command line to call."""
    _claimed.set()


def _is_our_process() -> bool:
    program = getattr(sys.modules["__main__"], "__spec__", None)
    return _claimed.is_set() or getattr(program, "name", None) == "monai.bundle.__main__"


@contextmanager
def keeping_freed_memory(*, any_size: bool = False) -> Iterator[None]:
    """Keeps blocks up to 32 MB, or of `any_size`, until the last run ends.

    That cannot be wholly undone, so it is done only in a process that is ours. With another C library, nothing is.
    """
    parameters = [parameter for parameter in SETTINGS if any_size or parameter != M_MMAP_MAX]
    _count_runs(parameters, +1)
    try:
        yield
    finally:
        _count_runs(parameters, -1)


def _count_runs(parameters: list[int], change: int) -> None:
    if not _is_our_process() or platform.libc_ver()[0] != "glibc":
        return
    with _lock:
        libc = ctypes.CDLL(None)
        for parameter in parameters:
            _runs[parameter] += change
            libc.mallopt(parameter, SETTINGS[parameter][not _runs[parameter]])
        if not _runs.total():
            libc.malloc_trim(0)
