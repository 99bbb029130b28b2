"""Splitting the height map into single drusen, and measuring each."""

from typing import Any

import numpy as np
from scipy import ndimage
from skimage.morphology import local_maxima, reconstruction
from skimage.segmentation import watershed

from eyebundles.oct.measures.fovea import Fovea
from eyebundles.oct.measures.spacing import Spacing, scaled

SIZE_CLASSES = {"small": 63, "medium": 125, "large": np.inf}  # the greatest width in µm
COLUMNS = (
    *("druse", "ascan", "bscan", "max_height_um", "width_um", "size_class"),
    *("area_mm2", "volume_mm3", "fovea_distance_um"),
)
SIDE_BY_SIDE = ndimage.generate_binary_structure(2, 1)


def number_drusen(height_px: np.ndarray, min_rise_px: float) -> np.ndarray:
    """Each druse's number from 1, and 0 outside drusen.

    Touching drusen part along the valley between them where the lower peak rises more than `min_rise_px` above it.
    """
    height = np.pad(np.nan_to_num(height_px).astype(np.float64), 1)
    inside = height > 0
    if not inside.any():
        return np.zeros(height_px.shape, np.int32)
    height[inside] += min_rise_px  # so that even the lowest lone druse keeps its peak
    levelled = reconstruction(height - min_rise_px, height, footprint=SIDE_BY_SIDE)
    peaks, _ = ndimage.label(local_maxima(levelled, SIDE_BY_SIDE) & inside)
    return watershed(-height, peaks, mask=inside)[1:-1, 1:-1]


def single_drusen(
    height_px: np.ndarray, min_rise_px: float, spacing: Spacing, fovea: Fovea | None = None
) -> list[dict[str, Any]]:
    """A row of COLUMNS for each druse; None where the spacing or the fovea is unknown."""
    numbers, rows = number_drusen(height_px, min_rise_px), []
    for number, box in enumerate(ndimage.find_objects(numbers), start=1):
        own = numbers[box] == number
        height = height_px[box][own].astype(np.float64)
        bscan, ascan = (float(along.mean() + part.start) for along, part in zip(np.nonzero(own), box, strict=True))
        width_um = scaled(own.sum(1).max(), spacing.ascan_um)
        values = (
            *(number, ascan, bscan, scaled(height.max(), spacing.depth_um), width_um),
            None if width_um is None else next(name for name, most in SIZE_CLASSES.items() if width_um <= most),
            scaled(own.sum(), spacing.ascan_area_mm2),
            scaled(height.sum(), spacing.voxel_mm3),
            None if fovea is None else float(np.hypot(*fovea.offsets_um(ascan, bscan, spacing))),
        )
        rows.append(dict(zip(COLUMNS, values, strict=True)))
    return rows
