"""Keeping freed memory during a run. By default glibc returns each large array's pages, and faults them in again."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

# mallopt(3): each parameter's value during a run, and glibc's default.
SETTINGS = {
    -1: (2**31 - 1, 64 << 20),  # M_TRIM_THRESHOLD; it and the next default to the most that they adapt to
    -3: (32 << 20, 32 << 20),  # M_MMAP_THRESHOLD
    -2: (64 << 20, 128 << 10),  # M_TOP_PAD; this much keeps a thread's spare heap
    -4: (0, 65536),  # M_MMAP_MAX
}


@contextmanager
def keeping_freed_memory() -> Iterator[None]:
    """Gives the memory back at the end. With another C library it does nothing."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    for parameter, (value, _) in SETTINGS.items():
        libc.mallopt(parameter, value)
    try:
        yield
    finally:
        for parameter, (_, default) in SETTINGS.items():
            libc.mallopt(parameter, default)
        libc.malloc_trim(0)
