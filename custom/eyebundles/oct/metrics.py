"""Surface and drusen scores as Ignite metrics, pooled over all labelled A-scans."""

from eyebundles.core.case import Case
from eyebundles.evaluation.metrics import CaseMetric, pooled_ratio
from eyebundles.oct.scores import drusen_areas, line_errors, missed_ascans


class SurfaceError(CaseMetric):
    """Mean absolute error in the scan's pixels, where the surface is both labelled and found: see `MissedShare`."""

    def __init__(self, surface: str) -> None:
        def score(case: Case) -> tuple[float, float]:
            errors = line_errors(case, surface)
            return float(errors.sum()), errors.size

        super().__init__(score, pooled_ratio)


class MissedShare(CaseMetric):
    """The share of A-scans with a labelled BM in which the RPE or BM was not found."""

    def __init__(self) -> None:
        super().__init__(missed_ascans, pooled_ratio)


class DrusenDice(CaseMetric):
    """Dice of the regions between `rpe + offset_px` and `bm`, by exact area and with no minimum height.

    The offset is in rows of `row_um`, and is rescaled for a scan with another depth spacing.
    """

    def __init__(self, offset_px: float, row_um: float) -> None:
        def score(case: Case) -> tuple[float, float]:
            depth_um = case["input"].layout.spacing.depth_um or row_um
            shared, found, true = drusen_areas(case, offset_px * row_um / depth_um)
            return 2 * shared, found + true

        super().__init__(score, pooled_ratio)
