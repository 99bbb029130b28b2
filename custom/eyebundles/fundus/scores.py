"""What is scored for each photograph, and for a set of them. The definitions are REFUGE's."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from eyebundles.core.case import Case, case_status
from eyebundles.evaluation import statistics as stats
from eyebundles.evaluation.tables import Scores, Statistic, agreement, compare, read_cases, require_same_cases
from eyebundles.fundus.measures.disc import CUP, RIM, vertical_cdr
from eyebundles.fundus.types import GlaucomaPrediction

REGIONS = {"cup": CUP, "disc": RIM}  # the lowest mask value in each


def labelled_regions(case: Case) -> dict[str, int]:
    return {name: lowest for name, lowest in REGIONS.items() if "label" in case and (case["has_cup"] or lowest == RIM)}


def predicted_mask(case: Case) -> np.ndarray | None:
    """Empty for a failed photograph, and None from a network that does not segment."""
    return np.zeros(case["input"].frame.shape, np.uint8) if "failure" in case else case["result"].mask


def case_scores(case: Case) -> Scores:
    """A failed photograph has a Dice and a CDR of 0, and the probability that is worst for its diagnosis."""
    if "scores" in case:
        return case["scores"]
    row: Scores = {"source": case["source"], "patient": case["patient"], "status": case_status(case)}
    result = case.get("result") or GlaucomaPrediction()
    if "glaucoma" in case:
        row["glaucoma"] = case["glaucoma"]
        if "failure" in case:
            row["probability"] = 1 - case["glaucoma"]
    if result.glaucoma_probability is not None:
        row["probability"] = result.glaucoma_probability
    if result.refer is not None:
        row["refer"] = int(result.refer)
    if (mask := predicted_mask(case)) is not None:
        row["cdr"] = vertical_cdr(mask) or 0
        for name, lowest in labelled_regions(case).items():
            predicted, reference = mask >= lowest, case["label"] >= lowest
            area = np.count_nonzero(predicted) + np.count_nonzero(reference)
            row[f"{name}_dice"] = 2 * np.count_nonzero(predicted & reference) / area if area else 1.0
        if case["has_cup"] and (reference_cdr := vertical_cdr(case["label"])) is not None:
            row |= {"reference_cdr": reference_cdr, "cdr_error": abs(row["cdr"] - reference_cdr)}
    case["scores"] = row  # several metrics ask for it
    return row


def _share_referred(answer: int) -> Callable[[np.ndarray, np.ndarray], float]:
    return lambda refer, ill: float(np.mean(refer[ill == answer] == answer)) if answer in ill else math.nan


HEADLINE = {
    "auc": Statistic(stats.auc, ("probability", "glaucoma")),
    "cup_dice": Statistic.mean("cup_dice"),
    "disc_dice": Statistic.mean("disc_dice"),
    "cdr_error": Statistic.mean("cdr_error"),
}
STATISTICS = {
    **HEADLINE,
    "sensitivity_at_85_specificity": Statistic(stats.sensitivity_at, ("probability", "glaucoma")),
    "brier_score": Statistic(lambda chance, ill: np.mean((chance - ill) ** 2), ("probability", "glaucoma")),
    "referral_sensitivity": Statistic(_share_referred(1), ("refer", "glaucoma")),
    "referral_specificity": Statistic(_share_referred(0), ("refer", "glaucoma")),
    "cdr_auc": Statistic(stats.auc, ("cdr", "glaucoma")),
    **agreement("cdr", ("cdr", "reference_cdr")),
}


def mean_score(rows: Sequence[Scores]) -> float:
    """The mean of the two tasks: the AUC, and the mean of the Dice scores. What cannot be scored is left out."""

    def mean(*values: float) -> float:
        known = [value for value in values if not math.isnan(value)]
        return sum(known) / len(known) if known else math.nan

    return mean(HEADLINE["auc"].value(rows), mean(HEADLINE["cup_dice"].value(rows), HEADLINE["disc_dice"].value(rows)))


def compare_runs(first: str | Path, second: str | Path) -> list[Scores]:
    """Compare the output folders of two evaluations on the same photographs."""
    return compare(*require_same_cases(read_cases(first), read_cases(second)), HEADLINE)
