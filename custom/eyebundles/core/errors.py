"""The error that blames the input, and how it is recovered from MONAI's wrappers."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager

SOME_FAILED = 3  # exit status of a run that finished with a failed row
OUT_OF_MEMORY = (
    "memory ran out; close other programs, or set OMP_NUM_THREADS=1 to work on fewer inputs at once, "
    "or on a GPU give --device cpu, and run again"
)
# Torch, oneDNN, ITK, Pillow's codecs and Python's threads have no type of error for it.
ALLOCATION_FAILED = re.compile(
    r"out of memory|(can't|cannot|failed to|unable to) allocate|not enough memory|bad_alloc|can't start new thread",
    re.I,
)


class InputError(ValueError):
    """A file or setting cannot be used. `reason` says why in a user's words; `place` says where.

    Where it costs one input its result, `code` is that of the finding.

    >>> print(InputError("has no rows", "eyes.csv"))
    eyes.csv: has no rows
    """

    def __init__(self, reason: str, place: object = None, *, code: str = "bad_input") -> None:
        super().__init__(reason)
        self.reason = reason
        self.place = place
        self.code = code

    def __str__(self) -> str:
        return self.reason if self.place is None else f"{self.place}: {self.reason}"


@contextmanager
def reading(place: object) -> Iterator[None]:
    """Turn whatever goes wrong while decoding `place` into an InputError that names it."""
    try:
        yield
    except InputError as error:
        error.place = error.place or place
        raise
    except Exception as error:  # decoders raise many types for damaged files
        detail = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise InputError(
            OUT_OF_MEMORY if memory_ran_out(error) else f"cannot be read: {detail}", place, code="unreadable"
        ) from error


def memory_ran_out(error: BaseException | None) -> bool:
    """Whether that caused the error, even if a reader has since blamed the file."""
    if error is None:
        return False
    if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
        return True
    is_library_error = isinstance(error, RuntimeError | OSError) and getattr(error, "errno", None) is None
    return bool(is_library_error and ALLOCATION_FAILED.search(str(error))) or memory_ran_out(error.__context__)


def root_cause(error: BaseException) -> BaseException:
    """The InputError under MONAI's layers of RuntimeError or, if there is none, the innermost error."""
    while not isinstance(error, InputError) and error.__cause__ is not None:
        error = error.__cause__
    return error
