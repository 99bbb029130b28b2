"""Drusen from surfaces. Maps are (B-scans, A-scans), in pixels of the scan."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from scipy import ndimage

from eyebundles.oct.inference.surfaces import Surfaces
from eyebundles.oct.measures.spacing import Spacing, scaled

BACKGROUND, RETINA, RPE, DRUSEN = 0, 1, 2, 3


@dataclass(frozen=True)
class DrusenRule:
    """What counts as a druse."""

    outer_rpe_offset_um: float  # from the `rpe` line down to the outer RPE
    min_height_um: float  # a druse reaches this somewhere
    foot_height_um: float  # and ends where it falls to this, or the noise of a healthy floor would join it

    @classmethod
    def of(cls, recorded: Mapping[str, Any]) -> DrusenRule:
        """As `run.json` has it."""
        return cls(*(recorded[length.name] for length in fields(cls)))


def drusen_height_px(surfaces: Surfaces, rule: DrusenRule, depth_um: float) -> np.ndarray:
    """The outer RPE's height above BM within drusen, 0 outside them, and NaN where the RPE or BM is absent."""
    elevation = surfaces.bm - surfaces.rpe - rule.outer_rpe_offset_um / depth_um
    parts, count = ndimage.label(elevation > rule.foot_height_um / depth_um)
    is_druse = np.zeros(count + 1, bool)
    is_druse[parts[elevation >= rule.min_height_um / depth_um]] = True
    is_druse[0] = False
    return np.where(np.isnan(elevation), np.nan, np.where(is_druse[parts], elevation, 0)).astype(np.float32)


def drusen_volume_mm3(height_px: np.ndarray, spacing: Spacing) -> float | None:
    """None for a single B-scan, or unless all three spacings are known."""
    return scaled(np.nansum(height_px, dtype=np.float64), spacing.for_bscans(len(height_px)).voxel_mm3)


def scan_measures(surfaces: Surfaces, height_px: np.ndarray, spacing: Spacing) -> dict[str, float | None]:
    """Measures of the whole scan, by column name. Each is None where the spacing or the scan does not give it."""
    spacing, found = spacing.for_bscans(len(height_px)), np.isfinite(height_px)
    heights, thicknesses = height_px[height_px > 0], surfaces.thickness_px[np.isfinite(surfaces.thickness_px)]
    volume, area = drusen_volume_mm3(height_px, spacing), scaled(heights.size, spacing.ascan_area_mm2)
    return {
        "drusen_volume_mm3": volume,
        "drusen_cube_root_volume_mm": None if volume is None else volume ** (1 / 3),
        "drusen_area_mm2": area,
        "drusen_square_root_area_mm": None if area is None else area**0.5,
        "drusen_max_height_um": scaled(heights.max(), spacing.depth_um) if heights.size else None,
        "drusen_mean_height_um": scaled(heights.mean(), spacing.depth_um) if heights.size else None,
        "thickness_um": scaled(thicknesses.mean(), spacing.depth_um) if thicknesses.size else None,
        "drusen_ascan_share": heights.size / int(found.sum()) if found.any() else None,
        "retina_ascan_share": float(found.mean()),
    }


def label_volume(surfaces: Surfaces, height_px: np.ndarray, depth: int) -> np.ndarray:
    """(B-scans, rows, A-scans): each voxel takes the layer that its centre lies in."""
    labels = np.zeros((len(height_px), depth, height_px.shape[1]), np.uint8)
    for index, bscan in enumerate(labels):
        ilm, rpe, bm = surfaces.ilm[index], surfaces.rpe[index], surfaces.bm[index]
        if np.isnan(bm).all():
            continue
        top, bottom = int(np.nanmin(np.fmin(ilm, rpe))), int(np.nanmax(bm)) + 1
        rows, band = np.arange(top, bottom, dtype=np.float32)[:, None], bscan[top:bottom]
        for label, upper in ((RETINA, ilm), (RPE, rpe), (DRUSEN, bm - height_px[index])):
            band[(rows >= upper) & (rows < bm)] = label
    return labels
