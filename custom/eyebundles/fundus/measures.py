"""Measures of a disc and cup mask: (rows, columns), 0 background, 1 rim, 2 cup. The disc includes the cup."""

import numpy as np

BACKGROUND, RIM, CUP = 0, 1, 2


def vertical_diameter_px(region: np.ndarray) -> int:
    """REFUGE's definition: the most pixels in any one column, not the height of the bounding box."""
    return int(np.count_nonzero(region, axis=0).max(initial=0))


def vertical_cdr(mask: np.ndarray) -> float | None:
    """The cup's vertical diameter over the disc's, or None without a disc.

    >>> vertical_cdr(np.array([[1, 1], [2, 2], [1, 0], [1, 0]]))
    0.25
    """
    disc_px = vertical_diameter_px(mask != BACKGROUND)
    return vertical_diameter_px(mask == CUP) / disc_px if disc_px else None
