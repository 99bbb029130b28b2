"""The error that blames the input, and how it is recovered from MONAI's wrappers."""

from collections.abc import Iterator
from contextlib import contextmanager

SOME_FAILED = 3  # exit status of a run that finished with a failed row


class InputError(ValueError):
    """A file or setting cannot be used. `reason` says why in a user's words; `place` says where."""

    def __init__(self, reason: str, place: object = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.place = place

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
        raise InputError(f"cannot be read: {getattr(error, 'strerror', None) or error}", place) from error


def root_cause(error: BaseException) -> BaseException:
    """The InputError under MONAI's layers of RuntimeError or, if there is none, the innermost error."""
    while not isinstance(error, InputError) and error.__cause__ is not None:
        error = error.__cause__
    return error
