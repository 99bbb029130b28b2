"""Scores and losses as MONAI metrics and Ignite handlers."""

import math
import statistics
from collections.abc import Callable, Sequence

import numpy as np
import torch
from monai.handlers import IgniteMetricHandler
from monai.metrics import CumulativeIterationMetric
from monai.metrics.utils import do_metric_reduction
from torch import Tensor

from eyebundles.core.case import Case
from eyebundles.evaluation.metrics import CaseMetric
from eyebundles.fundus.inference.views import cut_view
from eyebundles.fundus.measures.disc import BACKGROUND, CUP, RIM, vertical_cdr
from eyebundles.fundus.scores import STATISTICS, case_scores, mean_score, predicted_mask
from eyebundles.fundus.training.labels import region_shares
from eyebundles.fundus.training.loss import TASKS, GlaucomaLoss

MaskPairs = tuple[list[Tensor], list[Tensor]]


class CDRErrorMetric(CumulativeIterationMetric):
    """Absolute error of the vertical cup-to-disc ratio, from masks of shape (batch, 1, rows, columns).

    Masks are 0 background, 1 rim, 2 cup. As in REFUGE, a prediction without a disc has a CDR of 0. A reference
    without a disc is left out. MONAI's PIL reader gives (columns, rows): pass `vertical_axis=-1` for its images.
    """

    def __init__(self, *, vertical_axis: int = -2, reduction: str = "mean") -> None:
        super().__init__()
        if vertical_axis not in (-2, -1):
            raise ValueError(f"vertical_axis is {vertical_axis}; use -2 for (rows, columns) or -1 for (columns, rows)")
        self.vertical_axis = vertical_axis
        self.reduction = reduction

    def _compute_tensor(self, y_pred: Tensor, y: Tensor) -> Tensor:  # type: ignore[override]
        if y_pred.shape != y.shape or y.ndim != 4 or y.shape[1] != 1:
            raise ValueError(f"masks must both be (batch, 1, rows, columns), got {y_pred.shape} and {y.shape}")
        errors = []
        for predicted, reference in zip(y_pred, y, strict=True):
            truth = self._cdr(reference)
            errors.append([math.nan if truth is None else abs((self._cdr(predicted) or 0) - truth)])
        return torch.tensor(errors)

    def _cdr(self, mask: Tensor) -> float | None:
        values = mask[0].detach().cpu().numpy()
        if not ((values == BACKGROUND) | (values == RIM) | (values == CUP)).all():
            raise ValueError(f"masks must hold 0 background, 1 rim, 2 cup; found {np.unique(values)[:8].tolist()}")
        return vertical_cdr(np.moveaxis(values, self.vertical_axis, 0))

    def aggregate(self, reduction: str | None = None) -> Tensor:
        """NaN when no reference had a disc; MONAI's reduction alone would report a perfect 0."""
        value, counted = do_metric_reduction(self.get_buffer(), reduction or self.reduction)
        return value.masked_fill(counted == 0, math.nan)


class MeanCDRError(IgniteMetricHandler):
    """The Ignite handler of `CDRErrorMetric`."""

    def __init__(
        self, output_transform: Callable = lambda output: output, *, vertical_axis: int = -2, save_details: bool = True
    ) -> None:
        metric = CDRErrorMetric(vertical_axis=vertical_axis)
        super().__init__(metric_fn=metric, output_transform=output_transform, save_details=save_details)


def masks_with_cup(cases: Sequence[Case]) -> MaskPairs:
    """Predicted and reference masks for `MeanCDRError`; the reference is empty where no CDR can be scored."""
    empty = np.zeros((1, 1), np.uint8)
    pairs = [
        (mask, case["label"]) if (mask := predicted_mask(case)) is not None and case["has_cup"] else (empty, empty)
        for case in cases
    ]
    return [torch.from_numpy(mask)[None] for mask, _ in pairs], [torch.from_numpy(label)[None] for _, label in pairs]


class SetScore(CaseMetric):
    """One of `STATISTICS`, or `mean_score`.

    MONAI's `MeanDice` and `ROCAUC` need the label on every case, and cannot tell a missing one from an empty one.
    """

    def __init__(self, name: str) -> None:
        super().__init__(case_scores, mean_score if name == "mean_score" else STATISTICS[name].value)


class ValidationLoss(CaseMetric):
    """The mean of one task's training loss over the looks of the inferer."""

    def __init__(self, loss: GlaucomaLoss, task: str) -> None:
        def score(case: Case) -> float | None:
            if task not in loss.tasks or "failure" in case or ("label" if task == TASKS[0] else "glaucoma") not in case:
                return None
            look = case["result"].look
            if task == "classification":
                return float(loss.classification(*torch.tensor([look.glaucoma_logit, case["glaucoma"]])))
            label = cut_view(region_shares(case), look.square, look.logits.shape[-1])
            return float(loss.segmentation(look.logits[None], label[None], torch.tensor([case["has_cup"]])))

        super().__init__(score, statistics.fmean)
