"""Regions as boolean (rows, columns) arrays.

These take 0.9 ms for each photograph, of about 45 in all. `scipy.ndimage` takes 5.7 ms: four times as long to dilate
or erode, five times in `find_objects`, and nine times with `binary_fill_holes`.
"""

import numpy as np
from scipy import ndimage


def dilated(region: np.ndarray, steps: int, *, diagonal: bool = False) -> np.ndarray:
    """Grown by `steps` pixels to the four sides or, with `diagonal`, by a square."""
    for _ in range(steps):
        tall = region.copy()
        tall[1:] |= region[:-1]
        tall[:-1] |= region[1:]
        source, region = tall.copy() if diagonal else region, tall
        region[:, 1:] |= source[:, :-1]
        region[:, :-1] |= source[:, 1:]
    return region


def eroded(region: np.ndarray, steps: int, *, diagonal: bool = False) -> np.ndarray:
    """The opposite of `dilated`. What lies beyond the array is outside the region."""
    outside = np.ones(np.add(region.shape, 2), bool)
    outside[1:-1, 1:-1] = ~region
    return ~dilated(outside, steps, diagonal=diagonal)[1:-1, 1:-1]


def bounding_box(region: np.ndarray, margin: int = 0) -> tuple[slice, slice]:
    """The rows and columns that hold a region and a margin around it; none if it is empty."""
    rows, columns = np.flatnonzero(region.any(1)), np.flatnonzero(region.any(0))
    if not rows.size:
        return np.s_[0:0, 0:0]
    top, bottom, left, right = (int(edge) for edge in (rows[0], rows[-1], columns[0], columns[-1]))
    return np.s_[max(0, top - margin) : bottom + 1 + margin, max(0, left - margin) : right + 1 + margin]


def strongest_region(probability: np.ndarray) -> np.ndarray:
    """Of the connected regions above one half, the largest once weighted by certainty, with its holes filled."""
    mask = probability > 0.5
    box = bounding_box(mask)
    if not _is_one_run_per_row(mask[box]):
        parts, count = ndimage.label(mask[box])
        best = 1 if count == 1 else 1 + np.bincount(parts.ravel(), (probability[box].ravel() - 0.5) ** 3)[1:].argmax()
        outside, _ = ndimage.label(np.pad(parts != best, 1, constant_values=True))
        mask[box] = outside[1:-1, 1:-1] != 1
    return mask


def _is_one_run_per_row(mask: np.ndarray) -> bool:
    """With each run touching the next, that is one region without holes, as nearly every disc and cup is."""
    runs = np.count_nonzero(mask[:, :1]) + np.count_nonzero(mask[:, 1:] > mask[:, :-1])
    return runs == len(mask) and bool((mask[1:] & mask[:-1]).any(1).all())
