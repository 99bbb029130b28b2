"""Surfaces: their type, and their extraction from the network's maps."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

SURFACE_NAMES = ("ilm", "rpe", "bm")
# On the network's grid. In the training scans, no true druse rises by more than 11 rows from one column to the next.
LEAP_ROWS = 13
LEAP_COLUMNS = 16
ABOVE_RPE_ROWS = 4  # clears the bright band, and the blur of the drusen under it


@dataclass(frozen=True)
class Surfaces:
    """Rows of shape (B-scans, A-scans), counted from 0 at the centre of the top pixel; NaN where absent."""

    ilm: np.ndarray
    rpe: np.ndarray
    bm: np.ndarray

    @classmethod
    def absent(cls, shape: tuple[int, ...]) -> Surfaces:
        return cls(*np.full((3, *shape), np.nan, np.float32))

    @property
    def thickness_px(self) -> np.ndarray:
        return self.bm - self.ilm

    def outer_rpe(self, offset_px: float) -> np.ndarray:
        """`offset_px` below `rpe`, and no lower than BM."""
        return np.where(self.rpe + offset_px > self.bm, self.bm, self.rpe + offset_px)

    def of_bscans(self, bscans: slice) -> Surfaces:
        return Surfaces(self.ilm[bscans], self.rpe[bscans], self.bm[bscans])


def with_absent_row(logits: Tensor) -> Tensor:
    """Appends a logit of 0 to each column of (..., rows, columns): "the surface is not in this A-scan"."""
    return F.pad(logits, (0, 0, 0, 1))


def extract_rows(logits: Tensor) -> Tensor:
    """Reads a softmax down each column of (..., rows, columns); returns (3, ..., columns).

    The three maps are the median row, which is sub-pixel and ignores a faint second peak; the distance between
    the quartiles, in rows; and the probability that the surface is in the column at all.
    """
    probability = with_absent_row(logits).transpose(-1, -2).softmax(-1)[..., :-1]
    cumulative = probability.cumsum(-1)
    presence = cumulative[..., -1:]
    levels = presence * torch.linspace(0.25, 0.75, 3, device=logits.device)
    row = torch.searchsorted(cumulative, levels).clamp(max=cumulative.shape[-1] - 1)
    overshoot = (cumulative.gather(-1, row) - levels) / probability.gather(-1, row).clamp(min=1e-12)
    upper, median, lower = (row + 0.5 - overshoot.clamp(0, 1)).unbind(-1)
    return torch.stack([median, lower - upper, presence[..., 0]])


def fluid_rows(region_logits: Tensor, surfaces: Tensor) -> Tensor:
    """In each column, the rows between the ILM and the RPE that the region decoder marks; it learnt fluid there."""
    (ilm, rpe, _), _, presence = surfaces[..., None, :]
    rows = torch.arange(region_logits.shape[1], dtype=ilm.dtype, device=ilm.device)[:, None]
    marked = region_logits.contiguous().gt(0).logical_and_(rows > ilm).logical_and_(rows < rpe - ABOVE_RPE_ROWS)
    return marked.sum(1, dtype=torch.int32) * (presence > 0.5).all(0)[:, 0]


def region_edges(region: np.ndarray) -> np.ndarray:
    """The top and bottom edge of a (..., rows, columns) mask in each column, as (2, ..., columns); NaN if empty."""
    top, bottom = region.argmax(-2) - 0.5, region.shape[-2] - 0.5 - np.flip(region, -2).argmax(-2)
    return np.where(region.any(-2), [top, bottom], np.nan)


def leaps(elevation: np.ndarray) -> np.ndarray:
    """Where the RPE's height above BM, (B-scans, columns) with NaN where absent, is a short block and no dome.

    There a line has left its layer, for a bright focus in the retina or for the optic nerve head.
    """
    found = np.zeros(elevation.shape, bool)
    for heights, marks in ((elevation, found), (elevation[:, ::-1], found[:, ::-1])):
        for bscan, column in np.argwhere(np.diff(heights) > LEAP_ROWS):
            rise = np.append(heights[bscan, column + 1 :] - heights[bscan, column], heights.dtype.type(np.nan))
            length = np.argmin(rise > rise[0] / 2)
            if length <= LEAP_COLUMNS and rise[0] > 0.6 * rise[:length].max():
                marks[bscan, column + 1 : column + 1 + length] = True
    return found


def ordered_surfaces(rows: np.ndarray, present: np.ndarray, depth: int) -> Surfaces:
    """ILM <= RPE <= BM inside the scan, from rows and presence of shape (3, B-scans, A-scans).

    BM is the anchor. The RPE and BM count only together, and the ILM only with them.
    """
    ilm, rpe, bm = np.clip(rows, 0, depth - 1).astype(np.float32)
    rpe = np.minimum(rpe, bm)
    outer = present[1] & present[2]
    return Surfaces(
        np.where(outer & present[0], np.minimum(ilm, rpe), np.nan),
        np.where(outer, rpe, np.nan),
        np.where(outer, bm, np.nan),
    )
