"""Ignite metrics over finished cases. Each is NaN when no case has the label it needs."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from ignite.engine import Engine
from ignite.metrics import Metric

from eyebundles.core.case import Case, case_status


class CaseMetric(Metric):
    """Collects `score(case)` for every case and reduces the scores that are not None."""

    def __init__(self, score: Callable[[Case], Any], reduce: Callable[[list[Any]], float]) -> None:
        self.score = score
        self.reduce = reduce
        super().__init__()

    def reset(self) -> None:
        self.scores: list[Any] = []

    def iteration_completed(self, engine: Engine) -> None:
        self.update(engine.state.output)  # type: ignore[arg-type]

    def update(self, output: Sequence[Case]) -> None:
        self.scores += [score for score in map(self.score, output) if score is not None]

    def compute(self) -> float:
        return self.reduce(self.scores) if self.scores else math.nan


def pooled_ratio(parts: list[tuple[float, float]]) -> float:
    """The sum of the numerators over the sum of the denominators."""
    numerator, denominator = map(sum, zip(*parts, strict=True))
    return numerator / denominator if denominator else math.nan


class StatusShare(CaseMetric):
    """The share of cases with the given status."""

    def __init__(self, status: str) -> None:
        super().__init__(lambda case: (case_status(case) == status, 1), pooled_ratio)
