"""The regions that lines imply, and a generalised Dice loss for each decoder."""

import statistics

import torch
import torch.nn.functional as F
from monai.losses import GeneralizedDiceLoss
from torch import Tensor, nn

from eyebundles.core.case import Case
from eyebundles.core.runtime import to_device
from eyebundles.evaluation.metrics import CaseMetric
from eyebundles.oct.paper.designs import Design

BAND_SHARE = 1 / 32  # of the rows: the thickness of the band that stands for a line


def region_targets(lines: Tensor, rows: int, design: Design) -> Tensor:
    """(batch, regions, rows, columns) of 0 and 1 from (batch, 3, columns) lines; NaN in an unlabelled column."""
    (ilm, rpe, bm), band = lines.unbind(1), rows * BAND_SHARE
    limits = {"ilm": (ilm, ilm + band), "rpe": (rpe - band, rpe), "bm": (bm, bm + band), "drusen": (rpe, bm)}
    top, bottom = (torch.stack([limits[name][end] for name in design.regions], 1)[:, :, None] for end in (0, 1))
    row = torch.arange(rows, device=lines.device)[:, None]
    return torch.where((top + bottom).isnan(), torch.nan, ((row >= top) & (row < bottom)).float())


def by_decoder(maps: Tensor, design: Design) -> tuple[Tensor, ...]:
    return maps.split([len(regions) for regions in design.decoders], 1)


def with_background(logits: Tensor) -> Tensor:
    """One decoder's logits, after the background's, which is 0."""
    return F.pad(logits, (0, 0, 0, 0, 1, 0))


class PaperLoss(nn.Module):
    """A decoder's loss leaves out the columns in which any of its regions is unlabelled."""

    def __init__(self, design: Design) -> None:
        super().__init__()
        self.design = design
        self.dice = GeneralizedDiceLoss(batch=True, smooth_nr=0, smooth_dr=1e-12)  # the weighted sums are tiny

    def forward(self, output: Tensor, batch: dict[str, Tensor]) -> dict[str, Tensor | None]:
        lines, design = batch["label"], self.design
        targets = region_targets(to_device(lines, output.device), output.shape[2], design)
        # One row of the targets, on the host, tells which decoders have a label.
        maps = (by_decoder(part, design) for part in (output, targets, region_targets(lines, 1, design)))
        return {
            name: None if row.sum(1).isnan().all() else self._decoder(logits, target)
            for name, logits, target, row in zip(design.names, *maps, strict=True)
        }

    def _decoder(self, logits: Tensor, target: Tensor) -> Tensor:
        background = 1 - target.sum(1, keepdim=True)
        labelled = ~background.isnan()
        truth = torch.cat([background, target], 1).nan_to_num() * labelled
        return self.dice(with_background(logits.contiguous()).softmax(1) * labelled, truth)


class ValidationLoss(CaseMetric):
    """The sum of the decoders' losses under their weights, as a mean over scans."""

    def __init__(self, loss: PaperLoss, weights: dict[str, float] | None = None) -> None:
        def score(case: Case) -> float | None:
            losses = loss(case["pred"].transpose(0, 1), {"label": torch.from_numpy(case["lines"])})
            known = [(weights or {}).get(name, 1) * float(part) for name, part in losses.items() if part is not None]
            return sum(known) if known else None

        super().__init__(score, statistics.fmean)
