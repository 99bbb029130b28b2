"""Voxel spacing, and which values can belong to an eye."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from eyebundles.core.errors import InputError
from eyebundles.io.tables import with_decimal_point

# What OCT devices produce. A header's default of 1 is outside every range, in both mm and µm.
DEPTH_RANGE_UM = (1.2, 8.0)
ASCAN_RANGE_UM = (1.2, 120.0)
BSCAN_RANGE_UM = (1.2, 800.0)
AXES = {"ascan_um": "A-scan", "depth_um": "depth", "bscan_um": "B-scan"}
TOLERANCE = 0.02  # within which two spacings agree: 3.9 is 3.872 rounded, and 4 is not
HOW_TO_GIVE = "give --spacing in µm, in the order A-scan, depth, B-scan, or list it for each scan"


@dataclass(frozen=True)
class Spacing:
    """Distances between A-scans, between rows and between B-scans. None is unknown."""

    ascan_um: float | None = None
    depth_um: float | None = None
    bscan_um: float | None = None

    @property
    def ascan_area_mm2(self) -> float | None:
        """The area of retina that one A-scan of a volume stands for."""
        return None if self.ascan_um is None or self.bscan_um is None else self.ascan_um * self.bscan_um / 1e6

    @property
    def voxel_mm3(self) -> float | None:
        return None if self.depth_um is None else scaled(self.depth_um / 1e3, self.ascan_area_mm2)

    @property
    def known(self) -> dict[str, float]:
        return {axis: value for axis, value in vars(self).items() if value is not None}

    def for_bscans(self, count: int) -> Spacing:
        """A single B-scan has no neighbour, whatever was given."""
        return self if count > 1 else replace(self, bscan_um=None)

    def is_plausible(self) -> bool:
        ranges = (ASCAN_RANGE_UM, DEPTH_RANGE_UM, BSCAN_RANGE_UM)
        values = (self.ascan_um, self.depth_um, self.bscan_um)
        return all(value is None or low <= value <= high for value, (low, high) in zip(values, ranges, strict=True))


def scaled(amount: Any, unit: float | None) -> float | None:
    """An amount in a unit that may be unknown."""
    return None if unit is None else float(amount) * unit


def differ(first: float, second: float) -> bool:
    return not math.isclose(first, second, rel_tol=TOLERANCE)


def in_words(values_um: Mapping[str, float]) -> str:
    """
    >>> in_words({"ascan_um": 11.182, "depth_um": 3.872})
    'A-scan 11.18 µm, depth 3.872 µm'
    """
    return ", ".join(f"{AXES[axis]} {value:.4g} µm" for axis, value in values_um.items())


def listed_spacing(row: Mapping[str, str]) -> dict[str, dict[str, float]]:
    """As `spacing`, those of Spacing's fields that a list gives, under the names that the results have."""
    given = {}
    for axis in ("ascan", "depth", "bscan"):
        if text := row.get(column := f"{axis}_spacing_um"):
            try:
                given[f"{axis}_um"] = float(with_decimal_point(text))
            except ValueError:
                raise InputError(f"{column} is {text!r}; give a number, or leave it empty") from None
            if not Spacing(**given).is_plausible():
                raise InputError(f"{column} is {text}, which does not fit an OCT scan; give it in µm")
    return {"spacing": given} if given else {}


def parse_spacing(values: float | Sequence[float] | None) -> Spacing | None:
    """A user's spacing in µm or mm, whose ranges do not overlap: depth alone, or A-scan, depth and maybe B-scan.

    >>> parse_spacing([0.012, 0.004])
    Spacing(ascan_um=12.0, depth_um=4.0, bscan_um=None)
    """
    if values is None:
        return None
    numbers: list[Any] = np.ravel(np.array(values, object)).tolist()
    if 1 <= len(numbers) <= 3 and all(isinstance(number, Real) for number in numbers):
        for unit_um in (1.0, 1000.0):
            scaled = [float(number) * unit_um for number in numbers]
            spacing = Spacing(depth_um=scaled[0]) if len(scaled) == 1 else Spacing(*scaled)
            if spacing.is_plausible():
                return spacing
    low, high = DEPTH_RANGE_UM
    raise InputError(
        f"spacing {values} does not fit an OCT scan: give A-scan, depth and B-scan in µm, such as 11.2 3.87 30, "
        f"or the depth alone; depth must be {low} to {high} µm"
    )
