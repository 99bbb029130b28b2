"""Finding the centre of the fovea in a volume's surfaces."""

from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from eyebundles.oct.inference.surfaces import Surfaces
from eyebundles.oct.measures.spacing import Spacing

SMOOTHING_UM = 150
ILM_LIFT_SHARE = 0.2  # of a druse's height, by regression on the training scans
RIM_RADIUS_UM = 1000  # about where the macula is thickest
MIN_PIT_UM = 30  # a normal pit is three to four times as deep
RIVAL_SHARE = 0.7  # a second pit this deep makes the choice a guess
TWIN_DISTANCE_UM = 2500  # across the B-scans; the pits of two joined scans lie a scan's height apart, 3 mm or more
MAX_BSCAN_UM = 300  # sparser B-scans can miss the pit's floor


class Fovea(NamedTuple):
    """A place in the scan, counted from 0 at the first A-scan and B-scan."""

    ascan: float
    bscan: float

    def offsets_um(self, ascan: Any, bscan: Any, spacing: Spacing) -> tuple[Any, Any]:
        """From here to other places: along the B-scans, and across them."""
        return (ascan - self.ascan) * spacing.ascan_um, (bscan - self.bscan) * spacing.bscan_um


def only_pit(pits: list[Fovea], spacing: Spacing) -> Fovea | None:
    """The deepest, unless it has a rival elsewhere."""
    apart_um = [np.hypot(*pits[0].offsets_um(*pit, spacing)) for pit in pits]
    return pits[0] if pits and max(apart_um) <= RIM_RADIUS_UM / 2 else None


def twin_pit_doubts(pits: list[Fovea], spacing: Spacing) -> list[str]:
    """Sparse rasters of two eyes can join without a break that the pictures show."""
    bscans = [pit.bscan for pit in pits]
    if not pits or np.ptp(bscans) * (spacing.bscan_um or 0) < TWIN_DISTANCE_UM:
        return []
    first, last = round(min(bscans)) + 1, round(max(bscans)) + 1
    return [f"B-scans {first} and {last} each seem to cross a fovea: is this one volume of one eye?"]


def find_pits(surfaces: Surfaces, spacing: Spacing) -> list[Fovea]:
    """The floors from which the retina rises in all four directions: the deepest, and then its rivals."""
    if spacing.ascan_um is None or spacing.depth_um is None or not 0 < (spacing.bscan_um or 0) <= MAX_BSCAN_UM:
        return []
    steps_um = np.array([spacing.bscan_um, spacing.ascan_um])
    without_drusen = surfaces.thickness_px - ILM_LIFT_SHARE * (surfaces.bm - surfaces.rpe)
    thickness = _smoothed(without_drusen * spacing.depth_um, SMOOTHING_UM / steps_um)
    floors = np.argwhere(thickness == ndimage.minimum_filter(np.nan_to_num(thickness, nan=np.inf), 3))
    reach = np.diag(np.round(RIM_RADIUS_UM / steps_um).astype(int))
    rims = np.clip(floors[:, None] + np.r_[reach, -reach], 0, np.subtract(thickness.shape, 1))
    depths = np.nan_to_num(thickness[rims[..., 0], rims[..., 1]].min(1) - thickness[tuple(floors.T)])
    if depths.max(initial=0) < MIN_PIT_UM:
        return []
    order = np.argsort(-depths, kind="stable")
    return [_lowest_point(thickness, *floors[index]) for index in order if depths[index] > RIVAL_SHARE * depths.max()]


def _lowest_point(thickness: np.ndarray, bscan: int, ascan: int) -> Fovea:
    across, along = _vertex(thickness[bscan - 1 : bscan + 2, ascan]), _vertex(thickness[bscan, ascan - 1 : ascan + 2])
    return Fovea(float(ascan + along), float(bscan + across))


def _smoothed(values: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
    """A Gaussian mean of what is known; NaN where little is."""
    total, weight = (
        ndimage.gaussian_filter(part.astype(np.float64), sigmas, mode="nearest")
        for part in (np.nan_to_num(values), np.isfinite(values))
    )
    return total / np.where(weight > 0.5, weight, np.nan)


def _vertex(values: np.ndarray) -> float:
    """The lowest point of the parabola through three values, from the middle one."""
    before, middle, after = values
    curvature = before - 2 * middle + after
    return (before - after) / (2 * curvature) if curvature > 0 else 0.0
