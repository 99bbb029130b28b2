"""What a user may say about how a scan lies on the eye: its side, the order of its B-scans, the fovea, its spacing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from eyebundles.core.case import Case
from eyebundles.core.errors import InputError
from eyebundles.core.findings import Finding, doubt, note
from eyebundles.io.lists import Row, choice, listed_side
from eyebundles.io.tables import with_decimal_point
from eyebundles.oct.inference.surfaces import Surfaces
from eyebundles.oct.io.layout import Layout
from eyebundles.oct.measures.fovea import Fovea, find_pits, only_pit, twin_pit_doubts
from eyebundles.oct.measures.spacing import listed_spacing

FIRST_BSCANS = {"superior": "superior", "top": "superior", "inferior": "inferior", "bottom": "inferior"}
NOTED_FOVEA_SHIFT_UM = 500  # the central field's radius


@dataclass(frozen=True)
class Placement:
    side: str | None = None
    first_bscan: str | None = None
    fovea: Fovea | None = None

    @classmethod
    def of(cls, case: Case) -> Placement:
        return cls(case.get("side"), case.get("first_bscan"), Fovea(*case["fovea"]) if "fovea" in case else None)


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


def orientation(given: Placement, layout: Layout) -> tuple[Placement, Placement, list[Finding], list[Finding]]:
    """The side and order as reported; the same as far as they may name ETDRS fields; any doubts; and any notes.

    What a user gives goes before the header. A header's side names fields only where the file also says that its
    B-scans run from left to right, which a user who gives a side vouches for.
    """
    reported = Placement(given.side or layout.side, given.first_bscan or layout.first_bscan)
    doubts = [
        doubt(code, f"{name} is given as {getattr(reported, name)}, and the file says {getattr(layout, name)}")
        for name, code in (("side", "side_disputed"), ("first_bscan", "order_disputed"))
        if getattr(layout, name) not in (None, getattr(reported, name))
    ]
    naming = {True: reported, None: given, False: Placement()}[layout.left_to_right]
    names, unused = [name for name in ("side", "first_bscan") if getattr(given, name)], []
    if layout.shape[0] == 1:
        unused = ["first_bscan is given, and a single B-scan has no order"] if given.first_bscan else []
    elif layout.left_to_right is False and names:
        unused = [
            f"no field is named from the given {' or '.join(names)}, as the B-scans do not run from left to right"
        ]
    return reported, naming, doubts, [note("given_unused", text) for text in unused]


def placed_fovea(given: Fovea | None, surfaces: Surfaces, layout: Layout) -> tuple[Fovea | None, list[Finding]]:
    """The fovea to measure around. A given one goes before the scan's pit."""
    bscans, _, ascans = layout.shape
    spacing = layout.spacing.for_bscans(bscans)
    if given and not (-0.5 <= given.ascan <= ascans - 0.5 and -0.5 <= given.bscan <= bscans - 0.5):
        outside = f"the given fovea is outside A-scans 0-{ascans - 1} and B-scans 0-{bscans - 1}"
        if spacing.voxel_mm3 is not None:
            raise InputError(outside, code="fovea_outside")
        return None, [doubt("fovea_outside", outside)]
    if spacing.voxel_mm3 is None:
        unused = note("given_unused", "the given fovea is not used, as circles need a volume and its spacing")
        return None, [unused] if given else []
    pits = find_pits(surfaces, spacing)
    found, findings = only_pit(pits, spacing), [doubt("not_one_scan", text) for text in twin_pit_doubts(pits, spacing)]
    if not given and not found:
        text = "no circles or ETDRS fields, as the scan shows no one foveal pit: give --fovea"
        findings.append(note("no_fovea", text))
    elif given and found and (apart_um := math.hypot(*found.offsets_um(*given, spacing))) > NOTED_FOVEA_SHIFT_UM:
        findings.append(note("fovea_moved", f"the given fovea lies {apart_um:.0f} µm from the pit that the scan shows"))
    return given or found, findings


def _parse_fovea(place: Sequence[float | str]) -> Fovea:
    try:
        fovea = Fovea(*map(float, place))
    except TypeError, ValueError:
        fovea = Fovea(math.nan, math.nan)
    if isinstance(place, str) or not math.isfinite(sum(fovea)):
        raise InputError(f"the fovea is {place}; give two numbers, its A-scan and its B-scan, counted from 0")
    return fovea
