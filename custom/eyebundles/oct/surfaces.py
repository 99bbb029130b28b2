"""Surfaces: their type, their extraction from the network's maps, and their files."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from eyebundles.errors import InputError, reading

SURFACE_NAMES = ("ilm", "rpe", "bm")


@dataclass(frozen=True)
class Surfaces:
    """Rows of shape (B-scans, A-scans), counted from 0 at the centre of the top pixel; NaN where absent."""

    ilm: np.ndarray
    rpe: np.ndarray
    bm: np.ndarray

    def of_bscans(self, bscans: slice) -> "Surfaces":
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
    levels = presence * torch.tensor([0.25, 0.5, 0.75], device=logits.device)
    row = torch.searchsorted(cumulative, levels).clamp(max=cumulative.shape[-1] - 1)
    overshoot = (cumulative.gather(-1, row) - levels) / probability.gather(-1, row).clamp(min=1e-12)
    upper, median, lower = (row + 0.5 - overshoot.clamp(0, 1)).unbind(-1)
    return torch.stack([median, lower - upper, presence[..., 0]])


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


def read_surfaces(path: str | Path, shape: tuple[int, int, int]) -> Surfaces:
    """Labels from an `.npz` of any of `ilm`, `rpe` and `bm`, for a scan of `shape`. A missing one is all NaN."""
    expected = (shape[0], shape[2])
    with reading(path), np.load(path, allow_pickle=False) as archive:
        lines = {name: np.atleast_2d(archive[name]).astype(np.float32) for name in SURFACE_NAMES if name in archive}
        if not lines:
            raise InputError(f"holds {list(archive)}, but none of {', '.join(SURFACE_NAMES)}")
        for name, line in lines.items():
            if line.shape != expected:
                raise InputError(f"{name} has shape {line.shape}; the scan has {expected} (B-scans, A-scans)")
    return Surfaces(*(lines.get(name, np.full(expected, np.nan, np.float32)) for name in SURFACE_NAMES))
