"""Taking over an output folder: one run at a time, and nothing in it lost."""

import itertools
import logging
from collections.abc import Collection, Iterable
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from eyebundles.cohort.inputs import OUTPUT_MARKER
from eyebundles.cohort.journal import STATE_FOLDER
from eyebundles.errors import InputError

logger = logging.getLogger(__name__)


def claim(folder: Path, subfolders: Iterable[str]) -> BaseFileLock:
    """Makes the folders, and returns the lock that is now held. The system frees it if the process dies."""
    paths = [folder / name for name in subfolders]
    for path in paths:
        if any(path.glob("*")) and not (path / OUTPUT_MARKER).exists():
            raise InputError("holds files that eyebundles did not write; choose another output folder", path)
    for path in [folder / STATE_FOLDER, *paths]:
        path.mkdir(parents=True, exist_ok=True)
        (path / OUTPUT_MARKER).touch()
    lock = FileLock(folder / STATE_FOLDER / "lock", thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError("another run is writing here; wait for it, or choose another output folder", folder) from None
    return lock


def holds_other_lines(table: Path, known: Collection[str]) -> bool:
    """Whether the table has a line that this run will not write again, other than one of them that was cut short."""
    if not table.exists():
        return False
    with table.open(newline="", encoding="utf-8", errors="ignore") as stream:
        return any(line not in known and not any(whole.startswith(line) for whole in known) for line in stream)


def keep_as_earlier(paths: Iterable[Path]) -> None:
    """Renames those that exist, under one number."""
    paths = list(paths)
    for number in itertools.count(1):
        names = {path: path.with_stem(f"{path.stem}-earlier-{number}") for path in paths}
        if not any(name.exists() for name in names.values()):
            break
    for path, name in names.items():
        if path.exists():
            logger.info("The earlier %s is kept as %s", path.name, path.rename(name))
