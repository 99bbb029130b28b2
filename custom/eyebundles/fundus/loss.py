"""The two tasks' losses, for batches in which any label may be missing."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from eyebundles.fundus.network import split_output


class GlaucomaLoss(nn.Module):
    """Cross-entropy plus Dice for `segmentation`, smoothed cross-entropy for `classification`.

    `label` holds each pixel's share of disc and of cup. Where the cup is not drawn, rim and cup count as one
    class, which MONAI's losses cannot express.
    """

    def __init__(self, label_smoothing: float = 0.04) -> None:
        super().__init__()
        self.label_smoothing = label_smoothing

    def forward(self, output: Tensor, batch: dict[str, Tensor]) -> dict[str, Tensor | None]:
        regions, glaucoma = split_output(output)
        drawn, diagnosed = batch["has_disc"], ~batch["glaucoma"].isnan()
        losses: dict[str, Tensor | None] = {"segmentation": None, "classification": None}
        if drawn.any():
            losses["segmentation"] = self._segmentation(regions[drawn], batch["label"][drawn], batch["has_cup"][drawn])
        if diagnosed.any():
            target = batch["glaucoma"][diagnosed] * (1 - self.label_smoothing) + self.label_smoothing / 2
            losses["classification"] = F.binary_cross_entropy_with_logits(glaucoma[diagnosed], target)
        return losses

    @staticmethod
    def _segmentation(logits: Tensor, label: Tensor, has_cup: Tensor) -> Tensor:
        log_background, log_rim, log_cup = logits.contiguous().log_softmax(1).unbind(1)
        log_disc = torch.logaddexp(log_rim, log_cup)
        disc, cup = label.unbind(1)
        inside = torch.where(has_cup[:, None, None], (disc - cup) * log_rim + cup * log_cup, disc * log_disc)
        cross_entropy = -((1 - disc) * log_background + inside).mean()

        def dice_loss(log_probability: Tensor, truth: Tensor) -> Tensor:
            probability = log_probability.exp()
            return (probability - truth).square().sum((1, 2)) / ((probability**2 + truth**2).sum((1, 2)) + 20)

        return cross_entropy + (dice_loss(log_disc, disc) + has_cup * dice_loss(log_cup, cup)).mean()
