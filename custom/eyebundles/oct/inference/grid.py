"""The network's grid: bringing B-scans onto it and surfaces back from it."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from eyebundles.oct.inference.surfaces import SURFACE_NAMES, Surfaces
from eyebundles.oct.io.layout import Layout

FEWEST_COLUMNS = 200  # of a halved scan. Spectralis exports, 512 to 1536 wide, then land on their true scale
COLUMN_STEP = 32  # the network's stride; padding at the side would bend the surfaces there


@dataclass(frozen=True)
class Grid:
    """The pixel size that a network was trained at."""

    row_um: float
    column_um: float

    def row_um_of(self, layout: Layout) -> float:
        """The row height for rules and limits. Without a spacing the network sees rows as they are, so it is ours."""
        return layout.spacing.depth_um or self.row_um

    def size_for(self, layout: Layout) -> tuple[int, int]:
        """Rows and columns of a B-scan on this grid.

        An unknown depth spacing keeps the rows. An unknown lateral one divides the width by 2, 4, ... to come near
        that of a macular scan, which only sets what the network sees and never enters a measure.
        """
        _, rows, ascans = layout.shape
        depth_um, ascan_um = layout.spacing.depth_um, layout.spacing.ascan_um
        if ascan_um is None:
            columns = ascans / 2 ** max(0, int(np.log2(ascans / FEWEST_COLUMNS)))
        else:
            columns = ascans * ascan_um / self.column_um
        columns = max(1, round(columns / COLUMN_STEP)) * COLUMN_STEP
        return rows if depth_um is None else round(rows * depth_um / self.row_um), columns


def prepare_bscan(bscan: np.ndarray, size: tuple[int, int]) -> Tensor:
    """An 8-bit B-scan of `size`, without white border fill, stretched between two percentiles of its brightness."""
    pixels = np.array(bscan, np.float32, order="C")
    if bscan.dtype.kind == "f":
        pixels[~np.isfinite(pixels)] = 0
    _clear_white_borders(pixels)
    resized = F.interpolate(torch.from_numpy(pixels)[None, None], size, mode="bilinear", antialias=True)[0, 0]
    sample = np.sort(resized.numpy()[::2, ::4], axis=None)
    low, high = sample[sample.size // 20], sample[-1 - sample.size // 200]
    return ((resized - low) * (230 / (high - low) if high > low else 0)).clamp_(0, 255).round_().byte()


def _clear_white_borders(pixels: np.ndarray) -> None:
    """Exports fill the corners of a tilted scan with white: blank each run of it from the top or bottom edge."""
    floor, peak = pixels.min(), pixels.max()
    for from_edge in (pixels, pixels[::-1]):
        white = from_edge >= floor + 0.93 * (peak - floor)
        if white[0].any():
            from_edge[np.logical_and.accumulate(white, axis=0)] = floor


def resample_lines(lines: np.ndarray, columns: int) -> np.ndarray:
    """Lines of shape (..., n) at `columns` positions over the same width; NaN spreads to its neighbours."""
    flat = torch.from_numpy(lines).reshape(1, -1, lines.shape[-1])
    return F.interpolate(flat, columns, mode="linear").reshape(*lines.shape[:-1], columns).numpy()


def lines_on_grid(surfaces: Surfaces, layout: Layout, size: tuple[int, int]) -> np.ndarray:
    """(B-scans, 3, columns) on a grid of `size`."""
    lines = np.stack([getattr(surfaces, name) for name in SURFACE_NAMES], 1)
    return rescale_rows(resample_lines(lines, size[1]), layout.shape[1], size[0])


def rescale_rows(rows: np.ndarray, from_depth: int, to_depth: int) -> np.ndarray:
    """Rows of one grid on another that spans the same depth."""
    return (rows + 0.5) * (to_depth / from_depth) - 0.5
