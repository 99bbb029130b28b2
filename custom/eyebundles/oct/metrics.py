"""Surface and drusen scores, pooled over all labelled A-scans."""

import numpy as np

from eyebundles.case import Case
from eyebundles.evaluation.metrics import CaseMetric, pooled_ratio
from eyebundles.oct.surfaces import Surfaces


def _predicted(case: Case) -> Surfaces:
    return case.get("pred") or Surfaces(*np.full((3, *case["label"].bm.shape), np.nan))


class SurfaceError(CaseMetric):
    """Mean absolute error in the scan's pixels, where the surface is both labelled and found: see `MissedShare`."""

    def __init__(self, surface: str) -> None:
        def score(case: Case) -> tuple[float, float]:
            error = np.abs(getattr(_predicted(case), surface) - getattr(case["label"], surface))
            return float(np.nansum(error, dtype=np.float64)), int(np.isfinite(error).sum())

        super().__init__(score, pooled_ratio)


class MissedShare(CaseMetric):
    """The share of A-scans with a labelled BM in which no retina was found."""

    def __init__(self) -> None:
        def score(case: Case) -> tuple[float, float]:
            labelled = np.isfinite(case["label"].bm)
            return int(np.isnan(_predicted(case).bm[labelled]).sum()), int(labelled.sum())

        super().__init__(score, pooled_ratio)


class DrusenDice(CaseMetric):
    """Dice of the regions between `rpe + offset_px` and `bm`, by exact area and with no minimum height."""

    def __init__(self, offset_px: float) -> None:
        def area(top: np.ndarray, bottom: np.ndarray) -> float:
            return float(np.nansum(np.clip(bottom - top - offset_px, 0, None), dtype=np.float64))

        def score(case: Case) -> tuple[float, float]:
            found, truth = _predicted(case), case["label"]
            labelled = np.isfinite(truth.rpe + truth.bm)
            overlap = area(np.maximum(found.rpe, truth.rpe), np.minimum(found.bm, truth.bm))
            return 2 * overlap, area(found.rpe[labelled], found.bm[labelled]) + area(truth.rpe, truth.bm)

        super().__init__(score, pooled_ratio)
