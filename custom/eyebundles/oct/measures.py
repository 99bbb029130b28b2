"""Drusen from surfaces. Maps are (B-scans, A-scans), in pixels of the scan."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from eyebundles.oct.spacing import Spacing
from eyebundles.oct.surfaces import Surfaces

BACKGROUND, RETINA, RPE, DRUSEN = 0, 1, 2, 3


@dataclass(frozen=True)
class DrusenRule:
    """What counts as a druse."""

    outer_rpe_offset_um: float  # from the `rpe` line down to the outer RPE
    min_height_um: float  # a druse reaches this somewhere
    foot_height_um: float  # and ends where it falls to this, or the noise of a healthy floor would join it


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
    if len(height_px) < 2 or spacing.ascan_um is None or spacing.depth_um is None or spacing.bscan_um is None:
        return None
    return float(np.nansum(height_px, dtype=np.float64)) * spacing.ascan_um * spacing.depth_um * spacing.bscan_um / 1e9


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
