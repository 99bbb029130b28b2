"""Keeping freed memory during a run. By default glibc returns each large array's pages, and faults them in again."""

import ctypes
import platform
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


@contextmanager
def keeping_freed_memory(*, any_size: bool = False) -> Iterator[None]:
    """Keeps blocks up to 32 MB, or of `any_size`, until the last run ends. With another C library it does nothing."""
    parameters = [parameter for parameter in SETTINGS if any_size or parameter != M_MMAP_MAX]
    _count_runs(parameters, +1)
    try:
        yield
    finally:
        _count_runs(parameters, -1)


def _count_runs(parameters: list[int], change: int) -> None:
    if platform.libc_ver()[0] != "glibc":
        return
    with _lock:
        libc = ctypes.CDLL(None)
        for parameter in parameters:
            _runs[parameter] += change
            libc.mallopt(parameter, SETTINGS[parameter][not _runs[parameter]])
        if not _runs.total():
            libc.malloc_trim(0)
