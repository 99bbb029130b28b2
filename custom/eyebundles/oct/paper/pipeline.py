"""The paper's way from B-scans to surfaces: whole B-scans at one size, and lines from the edges of masks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from monai.data import Dataset
from monai.inferers import Inferer
from monai.transforms import RandomizableTransform, Transform
from scipy import ndimage
from torch import Tensor, nn

from eyebundles.core.case import Case
from eyebundles.core.runtime import run_network
from eyebundles.oct.inference.grid import Grid, lines_on_grid, resample_lines, rescale_rows
from eyebundles.oct.inference.surfaces import Surfaces, region_edges
from eyebundles.oct.io.layout import Layout
from eyebundles.oct.measures.drusen import DrusenRule
from eyebundles.oct.paper.designs import Design
from eyebundles.oct.paper.loss import BAND_SHARE, by_decoder, with_background

MIN_WIDTH_SHARE = 1 / 16  # a piece of a band that is smaller than this share of its whole area is noise


@dataclass(frozen=True)
class FixedGrid(Grid):
    """One size for every B-scan. `row_um` serves only the drusen rule, on scans without a spacing."""

    rows: int
    columns: int

    def size_for(self, layout: Layout) -> tuple[int, int]:
        return self.rows, self.columns


def _offset_px(data: Case, rule: DrusenRule, grid: Grid) -> float:
    return rule.outer_rpe_offset_um / grid.row_um_of(data["layout"])


class PaperLinesd(Transform):
    """`lines` is the label on the network's grid, (B-scans, 3, columns), with the outer RPE in place of `rpe`."""

    def __init__(self, rule: DrusenRule, grid: Grid) -> None:
        self.rule = rule
        self.grid = grid

    def __call__(self, data: Case) -> Case:
        truth = data["label"]
        outer = Surfaces(truth.ilm, truth.outer_rpe(_offset_px(data, self.rule, self.grid)), truth.bm)
        return {**data, "lines": lines_on_grid(outer, data["layout"], data["image"].shape[1:])}


class BScanDataset(Dataset):
    """Every labelled B-scan of a dataset of scans, held in memory, as an `image` in 0..1 and its `label` lines."""

    def __init__(self, scans: Dataset, transform: Transform) -> None:
        bscans = [
            {"image": image[None], "label": lines}
            for scan in (scans[index] for index in range(len(scans)))
            for image, lines in zip(scan["image"], scan["lines"], strict=True)
            if np.isfinite(lines).any()
        ]
        super().__init__(bscans, transform)


class RandFlipShiftd(RandomizableTransform):
    """Mirrors a B-scan half of the time, and shifts it by up to `share` of each side. What enters is black."""

    def __init__(self, share: float = 0.1) -> None:
        super().__init__()
        self.share = share

    def __call__(self, data: Case) -> Case:
        image, lines = data["image"].numpy() / np.float32(255), data["label"]
        if self.R.random() < 0.5:
            image, lines = image[..., ::-1], lines[:, ::-1]
        rows, columns = image.shape[1:]
        reach = [int(side * self.share) for side in (rows, columns)]
        top, left = (self.R.randint(2 * pixels + 1) for pixels in reach)
        image = np.pad(image, [(0, 0), *zip(reach, reach, strict=True)])[:, top : top + rows, left : left + columns]
        lines = np.pad(lines, [(0, 0), (reach[1], reach[1])], constant_values=np.nan)[:, left : left + columns]
        return {"image": image.copy(), "label": lines + np.float32(reach[0] - top)}


class LogitInferer(Inferer):
    """Takes 8-bit scans (B-scans, rows, columns); gives the logits of each, as (B-scans, regions, rows, columns)."""

    def __init__(self, precision: str = "auto") -> None:
        self.precision = precision

    def __call__(self, inputs: Sequence[Tensor], network: nn.Module) -> list[Tensor]:  # type: ignore[override]
        return [
            torch.cat([run_network(network, part[:, None] / 255, self.precision).cpu() for part in scan.split(8)])
            for scan in inputs
        ]


def mask_edges(mask: np.ndarray, min_area: float) -> np.ndarray:
    """The top and bottom edge in each column of one B-scan's mask, without its small components; NaN if empty."""
    parts, _ = ndimage.label(mask, np.ones((3, 3)))
    return region_edges(mask & (np.bincount(parts.ravel()) >= min_area)[parts])


def longest_runs(mask: np.ndarray) -> np.ndarray:
    """The longest run of each column, as a stray pixel would stretch a druse to itself."""
    runs, _ = ndimage.label(mask, [[0, 1, 0]] * 3)
    lengths = np.bincount(runs.ravel())[runs] * mask
    return mask & (runs == runs[lengths.argmax(0), np.arange(mask.shape[1])])


class EdgeSurfacesd(Transform):
    """`pred` becomes Surfaces on the scan's grid, and the inferer's output moves to `logits`.

    Drusen lie between the lines. The binary design has no lines, so its `rpe` and `bm` only enclose its drusen.
    """

    def __init__(self, design: Design, rule: DrusenRule, grid: Grid) -> None:
        self.design = design
        self.rule = rule
        self.grid = grid

    def __call__(self, data: Case) -> Case:
        logits, (_, depth, ascans) = data["pred"], data["layout"].shape
        bscans, _, rows, columns = logits.shape
        edges = dict.fromkeys(("ilm", "rpe", "bm"), np.full((2, bscans, columns), np.nan))
        for regions, part in zip(self.design.decoders, by_decoder(logits, self.design), strict=True):
            likeliest = with_background(part).max(1).indices.numpy()
            for value, region in enumerate(regions, start=1):
                masks, min_area = list(likeliest == value), rows * BAND_SHARE * columns * MIN_WIDTH_SHARE
                if region == "drusen":
                    masks, min_area = [longest_runs(mask) for mask in masks], 0
                edges[region] = np.stack([mask_edges(mask, min_area) for mask in masks], 1)
        has_lines = "bm" in self.design.regions
        lines = [edges["ilm"][0], *((edges["rpe"][1], edges["bm"][0]) if has_lines else edges["drusen"])]
        # Nearest, where a line ends: interpolation alone would take half a column off each end.
        nearest = np.stack(lines)[..., ((np.arange(ascans) + 0.5) * columns / ascans).astype(int)]
        smooth = resample_lines(np.stack(lines), ascans)
        ilm, outer, bm = rescale_rows(np.where(np.isnan(smooth), nearest, smooth), rows, depth).astype(np.float32)
        rpe = np.where(outer > bm, bm, outer) - np.float32(_offset_px(data, self.rule, self.grid))
        return {**data, "logits": logits, "pred": Surfaces(ilm, rpe, bm), "has_lines": has_lines}
