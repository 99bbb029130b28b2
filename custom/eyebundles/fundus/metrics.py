"""REFUGE's segmentation scores as MONAI metrics and Ignite handlers."""

import math
import statistics
from collections.abc import Callable, Sequence

import numpy as np
import torch
from monai.handlers import IgniteMetricHandler
from monai.metrics import CumulativeIterationMetric, compute_dice
from monai.metrics.utils import do_metric_reduction
from torch import Tensor

from eyebundles.case import Case
from eyebundles.evaluation.metrics import CaseMetric
from eyebundles.fundus.measures import CUP, RIM, vertical_cdr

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
        if not np.isin(values, range(CUP + 1)).all():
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


def _predicted_mask(case: Case) -> np.ndarray:
    return case["pred"] if "pred" in case else np.zeros(case["frame"].shape, np.uint8)


def masks_with_cup(cases: Sequence[Case]) -> MaskPairs:
    """Predicted and reference masks for `MeanCDRError`; the reference is empty where no cup was drawn."""
    predicted = [torch.from_numpy(_predicted_mask(case))[None] for case in cases]
    return predicted, [
        torch.from_numpy(case["label"])[None] if case["has_cup"] else torch.zeros_like(mask)
        for case, mask in zip(cases, predicted, strict=True)
    ]


class RegionDice(CaseMetric):
    """Dice of the `disc` or the `cup` per photograph, then the mean; a failed photograph scores 0.

    MONAI's `MeanDice` cannot tell a missing label from an empty one, and reports 0 when there are none.
    """

    def __init__(self, region: str) -> None:
        lowest = {"disc": RIM, "cup": CUP}[region]

        def score(case: Case) -> float | None:
            if "label" not in case or (lowest == CUP and not case["has_cup"]):
                return None
            masks = (torch.from_numpy(mask >= lowest)[None, None] for mask in (_predicted_mask(case), case["label"]))
            return float(compute_dice(*masks, ignore_empty=False))  # type: ignore[misc,arg-type]

        super().__init__(score, statistics.fmean)
