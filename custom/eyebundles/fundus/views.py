"""Square views of a photograph: what the network sees, in training and in inference."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor


class Square(NamedTuple):
    """A square of whole pixels, which may reach outside its image."""

    top: int
    left: int
    side: int

    @classmethod
    def around(cls, row: float, column: float, side: float) -> "Square":
        """`row` and `column` are measured from the image's corner, so the first pixel's centre is at 0.5."""
        whole = max(1, round(side))
        return cls(round(row - whole / 2), round(column - whole / 2), whole)

    @classmethod
    def holding(cls, image: Tensor) -> "Square":
        height, width = image.shape[-2:]
        return cls.around(height / 2, width / 2, max(height, width))

    def overlap(self, height: int, width: int) -> tuple[tuple[slice, slice], tuple[slice, slice]]:
        """The part inside an image of that size, as slices of the image and as slices of the square."""
        rows, columns = (
            np.clip([self.top, self.top + self.side], 0, height),
            np.clip([self.left, self.left + self.side], 0, width),
        )
        return (slice(*rows), slice(*columns)), (slice(*rows - self.top), slice(*columns - self.left))


class Circle(NamedTuple):
    """A disc's centre, measured from the image's corner, and the diameter of a circle of its area."""

    row: float
    column: float
    diameter: float

    @classmethod
    def of(cls, region: np.ndarray) -> "Circle | None":
        rows, columns = np.nonzero(region)
        if not rows.size:
            return None
        return cls(rows.mean() + 0.5, columns.mean() + 0.5, 2 * np.sqrt(rows.size / np.pi))

    def outside(self, square: Square, view_px: int) -> "Circle":
        """This circle of a view, in the pixels of the image that the view was cut from."""
        zoom = square.side / view_px
        return Circle(square.top + self.row * zoom, square.left + self.column * zoom, self.diameter * zoom)


def cut_view(image: Tensor, square: Square, view_px: int) -> Tensor:
    """A square of an 8-bit (channels, rows, columns) image, black outside it, resized and scaled to 0..1."""
    (rows, columns), (inner_rows, inner_columns) = square.overlap(*image.shape[-2:])
    patch = torch.zeros(square.side, square.side, len(image), dtype=torch.uint8).permute(2, 0, 1)
    patch[:, inner_rows, inner_columns] = image[:, rows, columns]
    return F.interpolate(patch[None], (view_px, view_px), mode="bilinear", antialias=True)[0] / 255


def strongest_region(probability: np.ndarray) -> np.ndarray:
    """Of the connected regions above one half, the largest once weighted by certainty, with its holes filled."""
    mask = probability > 0.5
    rows, columns = np.flatnonzero(mask.any(1)), np.flatnonzero(mask.any(0))
    if rows.size:
        box = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        parts, count = ndimage.label(mask[box])
        best = 1 if count == 1 else 1 + np.bincount(parts.ravel(), (probability[box].ravel() - 0.5) ** 3)[1:].argmax()
        outside, _ = ndimage.label(np.pad(parts != best, 1, constant_values=True))  # faster than binary_fill_holes
        mask[box] = outside[1:-1, 1:-1] != 1
    return mask
