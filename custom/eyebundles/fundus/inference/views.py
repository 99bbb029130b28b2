"""Square views of a photograph: what the network sees, in training and in inference."""

from typing import NamedTuple

import numpy as np
import torch.nn.functional as F
from torch import Tensor


class Square(NamedTuple):
    """A square of whole pixels, which may reach outside its image."""

    top: int
    left: int
    side: int

    @classmethod
    def around(cls, row: float, column: float, side: float) -> Square:
        """`row` and `column` are measured from the image's corner, so the first pixel's centre is at 0.5."""
        whole = max(1, round(side))
        return cls(round(row - whole / 2), round(column - whole / 2), whole)

    @classmethod
    def holding(cls, image: Tensor) -> Square:
        height, width = image.shape[-2:]
        return cls.around(height / 2, width / 2, max(height, width))

    def overlap(self, height: int, width: int) -> tuple[tuple[slice, slice], tuple[slice, slice]]:
        """The part inside an image of that size, as slices of the image and as slices of the square."""
        top, bottom = (min(max(row, 0), height) for row in (self.top, self.top + self.side))
        left, right = (min(max(column, 0), width) for column in (self.left, self.left + self.side))
        inner = np.s_[top - self.top : bottom - self.top, left - self.left : right - self.left]
        return np.s_[top:bottom, left:right], inner


class Circle(NamedTuple):
    """A disc's centre, measured from the image's corner, and the diameter of a circle of its area."""

    row: float
    column: float
    diameter: float

    @classmethod
    def of(cls, region: np.ndarray) -> Circle | None:
        rows, columns = np.nonzero(region)
        if not rows.size:
            return None
        return cls(rows.mean() + 0.5, columns.mean() + 0.5, 2 * np.sqrt(rows.size / np.pi))

    def outside(self, square: Square, view_px: int) -> Circle:
        """This circle of a view, in the pixels of the image that the view was cut from."""
        zoom = square.side / view_px
        return Circle(square.top + self.row * zoom, square.left + self.column * zoom, self.diameter * zoom)


def cut_bytes(image: Tensor, square: Square, view_px: int) -> Tensor:
    """A square of an 8-bit (channels, rows, columns) image, black outside it, and resized."""
    (rows, columns), (inner_rows, inner_columns) = square.overlap(*image.shape[-2:])
    patch = image[:, rows, columns].permute(1, 2, 0)
    if patch.shape[:2] != (square.side, square.side):
        inside, patch = patch, image.new_zeros(square.side, square.side, len(image))
        patch[inner_rows, inner_columns] = inside
    batch = patch.contiguous()[None].permute(0, 3, 1, 2)  # channels-last, which resizes fastest
    if image.device.type != "cpu":  # only the CPU resizes bytes
        return F.interpolate(batch.float(), (view_px, view_px), mode="bilinear", antialias=True)[0].round_().byte()
    return F.interpolate(batch, (view_px, view_px), mode="bilinear", antialias=True)[0]


def cut_view(image: Tensor, square: Square, view_px: int) -> Tensor:
    """`cut_bytes`, scaled to 0..1."""
    return cut_bytes(image, square, view_px).contiguous().float().div_(255)
