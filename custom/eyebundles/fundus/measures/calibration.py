"""From the head's logit and the measured CDR to a probability and a referral. The fit is stored in the weights."""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit
from torch import nn


class Calibration(NamedTuple):
    """Platt's scaling of `evidence`. The default, for want of a fit, averages its two terms and has no threshold."""

    slope: float = 0.5
    intercept: float = 0.0
    referral_threshold: float = math.nan
    prevalence: float = math.nan
    cdr_weight: float = 15.0

    @classmethod
    def of(cls, network: nn.Module) -> Calibration | None:
        stored = getattr(network, "calibration", None)
        return None if stored is None else cls(*stored.tolist())

    @classmethod
    def fit(cls, scores: np.ndarray, ill: np.ndarray, prevalence: float, specificity: float) -> Calibration:
        """The probability where a share `prevalence` is ill, and the threshold that has this `specificity`."""
        positives, negatives = ill.sum(), (~ill).sum()
        target = np.where(ill, (positives + 1) / (positives + 2), 1 / (negatives + 2))  # finite even if separable

        def cross_entropy(line: np.ndarray) -> float:
            logits = line[0] * scores + line[1]
            return -np.sum(target * log_expit(logits) + (1 - target) * log_expit(-logits))

        slope, intercept = minimize(cross_entropy, [0.5, 0]).x
        if slope <= 0:  # the ill do not score higher
            return cls()
        intercept += math.log(prevalence / (1 - prevalence) * negatives / positives)
        return cls(slope, intercept, expit(slope * np.quantile(scores[~ill], specificity) + intercept), prevalence)

    def evidence(self, glaucoma_logit: float, vertical_cdr: float) -> float:
        """The head sees more than the cup, but the CDR holds up better on a camera that it does not know."""
        return glaucoma_logit + self.cdr_weight * (vertical_cdr - 0.6)

    def probability(self, glaucoma_logit: float, vertical_cdr: float) -> float:
        return float(expit(self.slope * self.evidence(glaucoma_logit, vertical_cdr) + self.intercept))
