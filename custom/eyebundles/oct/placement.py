"""What a user may say about how a scan lies on the eye: its side, the order of its B-scans, the fovea, its spacing."""

import math
from collections.abc import Sequence

from eyebundles.case import Case
from eyebundles.errors import InputError
from eyebundles.lists import Row, choice, listed_side
from eyebundles.oct.fovea import Fovea
from eyebundles.oct.layout import Layout
from eyebundles.oct.spacing import listed_spacing
from eyebundles.tables import with_decimal_point

FIRST_BSCANS = {"superior": "superior", "top": "superior", "inferior": "inferior", "bottom": "inferior"}


def listed_placement(row: Row) -> Case:
    """A list's `side`, `first_bscan` and spacings and, from `fovea_ascan` and `fovea_bscan`, `fovea`."""
    placement = listed_side(row) | choice(row, "first_bscan", {**FIRST_BSCANS, "unknown": None}, "superior or inferior")
    place = [with_decimal_point(row[name]) for name in ("fovea_ascan", "fovea_bscan") if name in row]
    unknown = dict.fromkeys(row.keys() & {"side", "first_bscan"})  # a listed "unknown" goes before a setting too
    return unknown | placement | listed_spacing(row) | ({"fovea": _parse_fovea(place)} if place else {})


def given_placement(side: str | None, first_bscan: str | None, fovea: Sequence[float] | None) -> Case:
    """The same from a run's settings."""
    row = {name: str(value) for name, value in {"side": side, "first_bscan": first_bscan}.items() if value is not None}
    return listed_placement(row) | ({} if fovea is None else {"fovea": _parse_fovea(fovea)})


def orientation(given: Case, layout: Layout) -> tuple[Case, Case, list[str]]:
    """`side` and `first_bscan` as reported; the same as far as they may name ETDRS fields; and any doubts.

    What a user gives goes before the header. A header's side names fields only where the file also says that its
    B-scans run from left to right, which a user who gives a side vouches for.
    """
    stated = {"side": layout.side, "first_bscan": layout.first_bscan}
    reported = {name: given.get(name) or said for name, said in stated.items()}
    doubts = [
        f"{name} is given as {reported[name]}, and the file says {said}"
        for name, said in stated.items()
        if said not in (None, reported[name])
    ]
    naming = {True: reported, None: {name: given.get(name) for name in stated}, False: dict.fromkeys(stated)}
    return reported, naming[layout.left_to_right], doubts


def _parse_fovea(place: Sequence[float | str]) -> Fovea:
    try:
        fovea = Fovea(*map(float, place))
    except TypeError, ValueError:
        fovea = Fovea(math.nan, math.nan)
    if isinstance(place, str) or not math.isfinite(sum(fovea)):
        raise InputError(f"the fovea is {place}; give two numbers, its A-scan and its B-scan, counted from 0")
    return fovea
