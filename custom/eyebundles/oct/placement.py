"""What a user may say about how a scan lies on the eye: its side, the order of its B-scans, and the fovea."""

import math
from collections.abc import Sequence

from eyebundles.case import Case
from eyebundles.errors import InputError
from eyebundles.lists import Row, choice, listed_side
from eyebundles.oct.fovea import Fovea

FIRST_BSCANS = {"superior": "superior", "top": "superior", "inferior": "inferior", "bottom": "inferior"}


def listed_placement(row: Row) -> Case:
    """A list's `side`, `first_bscan` and, from `fovea_ascan` and `fovea_bscan`, `fovea`."""
    placement = listed_side(row) | choice(row, "first_bscan", {**FIRST_BSCANS, "unknown": None}, "superior or inferior")
    place = [row[name] for name in ("fovea_ascan", "fovea_bscan") if name in row]
    unknown = dict.fromkeys(row.keys() & {"side", "first_bscan"})  # a listed "unknown" goes before a setting too
    return unknown | placement | ({"fovea": _parse_fovea(place)} if place else {})


def given_placement(side: str | None, first_bscan: str | None, fovea: Sequence[float] | None) -> Case:
    """The same from a run's settings."""
    row = {name: str(value) for name, value in {"side": side, "first_bscan": first_bscan}.items() if value is not None}
    return listed_placement(row) | ({} if fovea is None else {"fovea": _parse_fovea(fovea)})


def _parse_fovea(place: Sequence[float | str]) -> Fovea:
    try:
        fovea = Fovea(*map(float, place))
    except (TypeError, ValueError):
        fovea = Fovea(math.nan, math.nan)
    if isinstance(place, str) or not math.isfinite(sum(fovea)):
        raise InputError(f"the fovea is {place}; give two numbers, its A-scan and its B-scan, counted from 0")
    return fovea
