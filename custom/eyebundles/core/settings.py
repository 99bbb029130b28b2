"""Types and checks of the settings that the fronts and the configs share. Importing it does not import torch."""

import difflib
import os
from collections.abc import Iterable
from typing import Literal, get_args

from eyebundles.core.errors import InputError

PathLike = str | os.PathLike[str]
Precision = Literal["auto", "float32", "bfloat16"]
PRECISIONS = get_args(Precision)


def check_precision(precision: str) -> None:
    if precision not in PRECISIONS:
        raise InputError(f"precision is {precision!r}; use one of {', '.join(PRECISIONS)}")


def check_switch(name: str, value: object) -> None:
    """MONAI passes a lower-case `false` on as text, which would count as true."""
    if not isinstance(value, bool):
        raise InputError(f"{name} is {value!r}; use True or False")


def unknown_setting(name: str, known: Iterable[str]) -> InputError:
    """
    >>> print(unknown_setting("spaceing", ["side", "spacing"]))
    there is no setting spaceing; did you mean spacing?
    """
    nearest = difflib.get_close_matches(name, known, n=1, cutoff=0)
    return InputError(f"there is no setting {name}; did you mean {nearest[0]}?")
