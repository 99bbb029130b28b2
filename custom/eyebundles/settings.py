"""Types and checks of the settings that the fronts and the configs share. Importing it does not import torch."""

import os
from typing import Literal, get_args

from eyebundles.errors import InputError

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
