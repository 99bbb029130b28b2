"""The two tasks' losses, for batches in which any label may be missing."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from monai.losses import DiceLoss
from torch import Tensor, nn

from eyebundles.core.errors import InputError
from eyebundles.core.runtime import to_device
from eyebundles.fundus.networks.output import split_output

TASKS = ("segmentation", "classification")
SIDE_WEIGHT = 0.03  # the side rides on the segmentation task, which saves a backward pass


def _known(batch: dict[str, Tensor], name: str) -> Tensor:
    """The rows that have this label. A label that was made on the GPU comes with the answer."""
    return batch[f"has_{name}"] if f"has_{name}" in batch else ~batch[name].isnan()


class GlaucomaLoss(nn.Module):
    """Cross-entropy for both `tasks`; the paper has neither `dice` nor `label_smoothing` of the diagnosis.

    `label` holds each pixel's share of disc and of cup. Where the cup is not drawn, rim and cup count as one
    class, which torch's and MONAI's cross-entropy cannot express.
    """

    def __init__(self, label_smoothing: float = 0.04, *, dice: bool = True, tasks: Sequence[str] = TASKS) -> None:
        super().__init__()
        self.label_smoothing = label_smoothing
        self.dice = DiceLoss(squared_pred=True, smooth_nr=20, smooth_dr=20, reduction="none") if dice else None
        self.tasks = tasks

    def forward(self, output: Tensor, batch: dict[str, Tensor]) -> dict[str, Tensor | None]:
        regions, glaucoma, right_eye = split_output(output)

        def rows(labelled: Tensor, *columns: Tensor) -> list[Tensor]:
            """Found on the host, as a boolean index would wait for the GPU."""
            moved = [to_device(column, output.device) for column in columns]
            index = to_device(labelled.nonzero()[:, 0], output.device)
            return moved if len(index) == len(labelled) else [column.index_select(0, index) for column in moved]

        losses: dict[str, Tensor | None] = dict.fromkeys(TASKS)
        if "segmentation" in self.tasks and (drawn := batch["has_disc"]).any():
            loss = self.segmentation(*rows(drawn, regions, batch["label"], batch["has_cup"]))
            if right_eye is not None and (sided := _known(batch, "right_eye")).any():
                logits, is_right = rows(sided, right_eye, batch["right_eye"])
                loss = loss + SIDE_WEIGHT * F.binary_cross_entropy_with_logits(logits, is_right * 0.98 + 0.01)
            losses["segmentation"] = loss
        if "classification" in self.tasks and (diagnosed := _known(batch, "glaucoma")).any():
            if output.shape[1] < 4:
                raise InputError("this network has no channel for the diagnosis; set loss#tasks to [segmentation]")
            losses["classification"] = self.classification(*rows(diagnosed, glaucoma, batch["glaucoma"]))
        return losses

    def classification(self, logits: Tensor, ill: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(logits, ill * (1 - self.label_smoothing) + self.label_smoothing / 2)

    def segmentation(self, logits: Tensor, label: Tensor, has_cup: Tensor) -> Tensor:
        log_background, log_rim, log_cup = logits.contiguous().log_softmax(1).unbind(1)
        log_disc = torch.logaddexp(log_rim, log_cup)
        disc, cup = label.unbind(1)
        inside = torch.where(has_cup[:, None, None], (disc - cup) * log_rim + cup * log_cup, disc * log_disc)
        cross_entropy = -((1 - disc) * log_background + inside).mean()
        if self.dice is None:
            return cross_entropy
        disc_loss, cup_loss = self.dice(torch.stack([log_disc, log_cup], 1).exp(), label).flatten(1).unbind(1)
        return cross_entropy + (disc_loss + has_cup * cup_loss).mean()
