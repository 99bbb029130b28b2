"""The paper's way from B-scans to surfaces: whole B-scans at one size, and lines from the edges of masks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from monai.data import Dataset
from monai.transforms import RandomizableTransform, Transform
from scipy import ndimage
from torch import Tensor, nn

from eyebundles.core.case import Case
from eyebundles.core.findings import doubt
from eyebundles.core.pipeline import Step
from eyebundles.core.tensors import to_bytes
from eyebundles.oct.inference.grid import Grid, lines_on_grid, resample_lines, rescale_rows
from eyebundles.oct.inference.inferer import BScanInferer
from eyebundles.oct.inference.lines import Lines
from eyebundles.oct.inference.surfaces import Surfaces, ordered_surfaces, region_edges
from eyebundles.oct.io.layout import Layout
from eyebundles.oct.measures.drusen import DrusenRule
from eyebundles.oct.paper.designs import Design
from eyebundles.oct.paper.loss import BAND_SHARE, by_decoder, with_background
from eyebundles.oct.types import Outline

MIN_WIDTH_SHARE = 1 / 16  # a piece of a band that is smaller than this share of its whole area is noise


@dataclass(frozen=True)
class FixedGrid(Grid):
    """One size for every B-scan. `row_um` serves only the drusen rule, on scans without a spacing."""

    rows: int
    columns: int

    def size_for(self, layout: Layout) -> tuple[int, int]:
        return self.rows, self.columns


def _offset_px(data: Case, rule: DrusenRule, grid: Grid) -> float:
    return rule.outer_rpe_offset_um / grid.row_um_of(data["input"].layout)


class PaperLinesd(Transform):
    """`lines` is the label on the network's grid, (B-scans, 3, columns), with the outer RPE in place of `rpe`."""

    def __init__(self, rule: DrusenRule, grid: Grid) -> None:
        self.rule = rule
        self.grid = grid

    def __call__(self, data: Case) -> Case:
        truth = data["label"]
        outer = Surfaces(truth.ilm, truth.outer_rpe(_offset_px(data, self.rule, self.grid)), truth.bm)
        return {**data, "lines": lines_on_grid(outer, data["input"].layout, data["image"].shape[2:])}


class BScanDataset(Dataset):
    """Every labelled B-scan of a dataset of scans, held in memory, as an `image` in 0..1 and its `label` lines."""

    def __init__(self, scans: Dataset, transform: Transform) -> None:
        bscans = [
            {"image": image[None], "label": lines}
            for scan in (scans[index] for index in range(len(scans)))
            for image, lines in zip(to_bytes(scan["image"])[0], scan["lines"], strict=True)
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


class LogitInferer(BScanInferer):
    """Each `pred` is the logits, as (regions, B-scans, rows, columns), which the validation loss needs."""

    def __call__(self, inputs: Sequence[Tensor], network: nn.Module) -> list[Tensor]:  # type: ignore[override]
        return [self.maps(scan, network).transpose(0, 1) for scan in inputs]


@dataclass
class EdgeInferer(BScanInferer):
    """Each `pred` is the rows of three lines. The network has learnt the RPE line moved down by `learnt_offset_um`."""

    design: Design
    learnt_offset_um: float

    def __call__(self, inputs: Sequence[Tensor], network: nn.Module) -> list[Tensor]:  # type: ignore[override]
        scans = (self.maps(scan, network).transpose(0, 1).numpy() for scan in inputs)
        return [EdgeLines(rows, np.ones_like(rows[:1]), self.design, self.learnt_offset_um).as_pred() for rows in scans]

    def reduced(self, logits: Tensor) -> Tensor:
        return torch.from_numpy(edge_rows(logits.cpu(), self.design)).transpose(0, 1).float()


@dataclass(frozen=True, eq=False)
class EdgeLines(Lines):
    """NaN where absent. The one sign is whether the network saw the column."""

    design: Design
    learnt_offset_um: float

    def outline(self, rows: int, layout: Layout, row_um: float) -> Outline:
        seen = np.where(self.signs > 0, self.rows, np.nan)
        lines = np.stack(list(vars(edge_surfaces(seen, rows, layout, self.learnt_offset_um / row_um)).values()))
        text = "this network draws the RPE's inner edge, so its drusen measures are not those of the other networks"
        findings = self.findings + (doubt("other_rpe_line", text),) * ("ilm" in self.design.regions)
        surfaces = ordered_surfaces(lines, np.isfinite(lines), layout.shape[1])
        return Outline(surfaces, findings, has_lines="bm" in self.design.regions)


def mask_edges(mask: np.ndarray, min_area: float) -> np.ndarray:
    """The top and bottom edge in each column of one B-scan's mask, without its small components; NaN if empty."""
    parts, _ = ndimage.label(mask, np.ones((3, 3)))
    return region_edges(mask & (np.bincount(parts.ravel()) >= min_area)[parts])


def longest_runs(mask: np.ndarray) -> np.ndarray:
    """The longest run of each column, as a stray pixel would stretch a druse to itself."""
    runs, _ = ndimage.label(mask, [[0, 1, 0]] * 3)
    lengths = np.bincount(runs.ravel())[runs] * mask
    return mask & (runs == runs[lengths.argmax(0), np.arange(mask.shape[1])])


def edge_rows(logits: Tensor, design: Design) -> np.ndarray:
    """From (B-scans, regions, rows, columns), the ILM, the outer RPE and BM, as (3, B-scans, columns).

    Drusen lie between the lines. The binary design has no lines, so its RPE and BM only enclose its drusen.
    """
    bscans, _, rows, columns = logits.shape
    edges = dict.fromkeys(("ilm", "rpe", "bm"), np.full((2, bscans, columns), np.nan))
    for regions, part in zip(design.decoders, by_decoder(logits, design), strict=True):
        likeliest = with_background(part).max(1).indices.numpy()
        for value, region in enumerate(regions, start=1):
            masks, min_area = list(likeliest == value), rows * BAND_SHARE * columns * MIN_WIDTH_SHARE
            if region == "drusen":
                masks, min_area = [longest_runs(mask) for mask in masks], 0
            edges[region] = np.stack([mask_edges(mask, min_area) for mask in masks], 1)
    outer = (edges["rpe"][1], edges["bm"][0]) if "bm" in design.regions else edges["drusen"]
    return np.stack([edges["ilm"][0], *outer])


def edge_surfaces(lines: np.ndarray, rows: int, layout: Layout, offset_px: float) -> Surfaces:
    """On the scan's grid, from a grid of that many `rows`. `offset_px` leads from `rpe` to the outer RPE."""
    (_, depth, ascans), columns = layout.shape, lines.shape[-1]
    # Nearest, where a line ends: interpolation alone would take half a column off each end.
    nearest = lines[..., ((np.arange(ascans) + 0.5) * columns / ascans).astype(int)]
    smooth = resample_lines(lines, ascans)
    ilm, outer, bm = rescale_rows(np.where(np.isnan(smooth), nearest, smooth), rows, depth).astype(np.float32)
    return Surfaces(ilm, np.where(outer > bm, bm, outer) - np.float32(offset_px), bm)


class EdgeSurfacesd(Step):
    """From the logits in `pred`, the `outline` as the paper scores it: each line apart, and unchecked."""

    reads = "pred"

    def __init__(self, design: Design, rule: DrusenRule, grid: Grid) -> None:
        self.design = design
        self.rule = rule
        self.grid = grid

    def apply(self, data: Case) -> Case:
        lines, offset_px = edge_rows(data["pred"].transpose(0, 1), self.design), _offset_px(data, self.rule, self.grid)
        surfaces = edge_surfaces(lines, data["pred"].shape[2], data["input"].layout, offset_px)
        return {"outline": Outline(surfaces, has_lines="bm" in self.design.regions)}
