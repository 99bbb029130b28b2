"""Agreement, diagnosis and uncertainty, as plain functions of arrays. Each is NaN where it is undefined."""

import math
from collections.abc import Callable, Sequence

import numpy as np

BOOTSTRAP_DRAWS = 2000


def roc_curve(scores: np.ndarray, ill: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """False and true positive rates, from the strictest threshold to the laxest."""
    values, ranks = np.unique(-scores, return_inverse=True)
    false, true = (np.r_[0, np.bincount(ranks[ill == answer], minlength=len(values)).cumsum()] for answer in (0, 1))
    with np.errstate(invalid="ignore"):
        return false / false[-1], true / true[-1]


def auc(scores: np.ndarray, ill: np.ndarray) -> float:
    """For 400 cases, an interval's draws take 0.08 s; in MONAI's AUC they take 1.0 s, and in scikit-learn's 1.9 s."""
    false, true = roc_curve(scores, ill)
    return float(np.trapezoid(true, false)) if len(scores) else math.nan


def sensitivity_at(scores: np.ndarray, ill: np.ndarray, specificity: float = 0.85) -> float:
    """Interpolated on the ROC curve, as REFUGE does."""
    false, true = roc_curve(scores, ill)
    return math.nan if np.isnan(false[-1] + true[-1]) else float(np.interp(round(1 - specificity, 12), false, true))


def deviation(values: np.ndarray) -> float:
    return float(values.std(ddof=1)) if len(values) > 1 else math.nan


def bland_altman(measured: np.ndarray, reference: np.ndarray) -> tuple[float, float, float]:
    """The bias, and the lower and upper 95% limits of agreement."""
    difference = measured - reference
    bias, reach = float(difference.mean()), 1.96 * deviation(difference)
    return bias, bias - reach, bias + reach


def icc(measured: np.ndarray, reference: np.ndarray) -> float:
    """Shrout and Fleiss's ICC(2,1): absolute agreement of single measurements, for two raters. SciPy has none."""
    count, difference = len(measured), measured - reference
    subjects, error = deviation(measured + reference) ** 2 / 2, deviation(difference) ** 2 / 2
    total = subjects + error + float(difference.mean()) ** 2 - 2 * error / count
    return (subjects - error) / total if total else math.nan


def correlation(measured: np.ndarray, reference: np.ndarray) -> float:
    return float(np.corrcoef(measured, reference)[0, 1]) if np.ptp(measured) and np.ptp(reference) else math.nan


def bootstrap_interval(
    statistic: Callable[..., float], columns: Sequence[np.ndarray], patients: Sequence[str]
) -> tuple[float, float]:
    """The 95% percentile interval of `statistic(*columns)`, resampling whole patients with a fixed seed.

    `scipy.stats.bootstrap` gives NaN if any draw is undefined, as 4% are for an AUC with 3 ill among 40 patients.
    """
    names, owners = np.unique(patients, return_inverse=True)
    if len(names) < 2:
        return math.nan, math.nan
    random, values = np.random.default_rng(0), []
    for _ in range(BOOTSTRAP_DRAWS):
        copies = np.bincount(random.integers(len(names), size=len(names)), minlength=len(names))[owners]
        values.append(statistic(*(np.repeat(column, copies) for column in columns)))
    if not (defined := [value for value in values if not math.isnan(value)]):
        return math.nan, math.nan
    low, high = np.percentile(defined, [2.5, 97.5])
    return float(low), float(high)


def wilcoxon_p(differences: np.ndarray, patients: Sequence[str]) -> float:
    """The two-sided signed-rank test on each patient's mean difference."""
    from scipy.stats import wilcoxon  # slow to import

    _, owners = np.unique(patients, return_inverse=True)
    means = np.bincount(owners, differences) / np.bincount(owners)
    return float(wilcoxon(means).pvalue) if means.any() else 1.0
