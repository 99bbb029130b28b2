"""One loss for each decoder. Unlabelled surfaces and columns are left out."""

import torch
from monai.losses import DiceLoss
from torch import Tensor, nn

from eyebundles.core.runtime import to_device
from eyebundles.oct.inference.surfaces import SURFACE_NAMES, with_absent_row


class DrusenLoss(nn.Module):
    """Cross-entropy down each column for a surface, and Dice for the region between the RPE and BM, with fluid.

    A surface's target is a Gaussian of `sigma_px` around its row, or the absent row if it lies outside the patch.
    Torch's `cross_entropy` takes no `ignore_index` with such soft targets.
    """

    def __init__(self, sigma_px: float = 0.8, region_weight: float = 2.0) -> None:
        super().__init__()
        self.sigma_px = sigma_px
        self.region_weight = region_weight
        self.dice = DiceLoss(squared_pred=True, smooth_nr=1, smooth_dr=1, batch=True)

    def forward(self, output: Tensor, batch: dict[str, Tensor]) -> dict[str, Tensor | None]:
        output, lines = output.contiguous(), to_device(batch["label"], output.device)
        labelled = ~batch["label"].isnan()
        losses: dict[str, Tensor | None] = dict.fromkeys([*SURFACE_NAMES, "region"])
        for index, name in enumerate(SURFACE_NAMES):
            if labelled[:, index].any():
                losses[name] = self._surface(output[:, index], lines[:, index])
        if labelled[:, 1:].all(1).any():
            fluid = to_device(batch["fluid"], output.device)
            losses["region"] = self._region(output[:, 3], lines[:, 1], lines[:, 2], fluid)
        return losses

    def _surface(self, logits: Tensor, line: Tensor) -> Tensor:
        labelled, depth = ~line.isnan(), logits.shape[1]
        log_probability = with_absent_row(logits).log_softmax(1)
        inside = (line > -0.5) & (line < depth - 0.5)
        centre = torch.where(inside, line, 0)[:, None]
        rows = (centre.round() + torch.arange(-3, 4, device=line.device)[:, None]).clamp(0, depth - 1)
        target = (-0.5 * ((rows - centre) / self.sigma_px) ** 2).softmax(1)
        on_row = (target * log_probability.gather(1, rows.long())).sum(1)
        return -(torch.where(inside, on_row, log_probability[:, -1]) * labelled).sum() / labelled.sum()

    def _region(self, logits: Tensor, rpe: Tensor, bm: Tensor, fluid: Tensor) -> Tensor:
        labelled = ~(rpe + bm).isnan()
        rows = torch.arange(logits.shape[1], device=logits.device)[:, None]
        cover = torch.minimum(bm[:, None], rows + 0.5) - torch.maximum(rpe[:, None], rows - 0.5)
        truth = (cover.nan_to_num(0).clamp(min=0) + fluid).clamp(max=1) * labelled[:, None]
        probability = logits.sigmoid() * labelled[:, None]
        return self.region_weight * self.dice(probability[:, None], truth[:, None])
