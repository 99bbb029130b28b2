"""Measures within the circles and ETDRS fields around the fovea."""

import math
from typing import Any

import numpy as np

from eyebundles.oct.measures.fovea import Fovea
from eyebundles.oct.measures.spacing import Spacing

ETDRS_RADII_UM = (500, 1500, 3000)
RADII_UM = sorted([*ETDRS_RADII_UM, 2500])  # and the 5 mm circle's
CIRCLE_RINGS = {"circle_3mm": slice(0, 2), "circle_5mm": slice(0, 3), "central": slice(0, 1)}
FIELD_RINGS = {"inner": slice(1, 2), "outer": slice(2, 4)}
CELL_UM = 15  # an A-scan stands for the rectangle around it, which a border divides to this precision
COLUMNS = ("region", "covered_share", "drusen_volume_mm3", "drusen_area_mm2", "thickness_um")


def quadrant_names(side: str | None, first_bscan: str | None) -> list[str]:
    """For the first and last A-scans, then the first and last B-scans. A right eye's nasal side is on the right."""
    along = {"right": ["temporal", "nasal"], "left": ["nasal", "temporal"], None: ["first_ascans", "last_ascans"]}
    across = {"superior": ["superior", "inferior"], "inferior": ["inferior", "superior"]}
    return along[side] + across.get(first_bscan or "", ["first_bscans", "last_bscans"])


def region_measures(
    height_px: np.ndarray, thickness_px: np.ndarray, spacing: Spacing, fovea: Fovea, quadrants: list[str]
) -> list[dict[str, Any]]:
    """A row of COLUMNS for each circle and field, measured on the part of it where the scan shows retina."""
    assert spacing.ascan_um and spacing.depth_um and spacing.bscan_um
    ascans, x_um = _cells(fovea.ascan, spacing.ascan_um, height_px.shape[1])
    bscans, y_um = _cells(fovea.bscan, spacing.bscan_um, height_px.shape[0])
    cell_mm2 = float((x_um[1] - x_um[0]) * (y_um[1] - y_um[0])) / 1e6
    y_um = y_um[:, None]
    quadrant = np.where(np.abs(x_um) > np.abs(y_um), x_um > 0, 2 + (y_um > 0))
    sector = (4 * np.digitize(np.hypot(x_um, y_um), RADII_UM) + quadrant).ravel()

    def sums(weights: np.ndarray | None) -> np.ndarray:
        return np.bincount(sector, weights, 4 * len(RADII_UM) + 4).reshape(-1, 4)

    height, thickness = (
        np.pad(values.astype(np.float64) * spacing.depth_um, 1, constant_values=np.nan)[np.ix_(bscans, ascans)].ravel()
        for values in (height_px, thickness_px)
    )
    parts = (None, np.isfinite(height), np.nan_to_num(height), height > 0, np.isfinite(thickness))
    totals = np.stack([*map(sums, parts), sums(np.nan_to_num(thickness))])
    regions = {name: totals[:, rings].sum((1, 2)) for name, rings in CIRCLE_RINGS.items()}
    for ring, rings in FIELD_RINGS.items():
        regions |= {f"{ring}_{name}": totals[:, rings, index].sum(1) for index, name in enumerate(quadrants)}
    return [_row(name, cell_mm2, *sums.tolist()) for name, sums in regions.items()]


def _cells(centre: float, step_um: float, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Along one axis of the grid: each cell's sample, as an index into the scan padded by one, and its offset."""
    reach, parts = RADII_UM[-1] / step_um, math.ceil(step_um / CELL_UM)
    cells = np.arange(math.floor(centre - reach) * parts, (math.ceil(centre + reach) + 1) * parts)
    return np.clip(cells // parts + 1, 0, count + 1), ((cells + 0.5) / parts - 0.5 - centre) * step_um


def _row(name: str, cell_mm2: float, *sums: float) -> dict[str, Any]:
    cells, covered, height_um, drusen_cells, whole, thickness_um = sums
    drusen = (height_um / 1000 * cell_mm2, drusen_cells * cell_mm2) if covered else (None, None)
    return dict(zip(COLUMNS, (name, covered / cells, *drusen, thickness_um / whole if whole else None), strict=True))
