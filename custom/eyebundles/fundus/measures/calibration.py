"""From the head's logit and the measured CDR to a probability and a referral. The fit is stored in the weights."""

import logging
import math
from typing import NamedTuple

import numpy as np
import torch
from ignite.engine import Engine, Events
from scipy.optimize import minimize
from scipy.special import expit, log_expit
from torch import nn

from eyebundles.core.errors import InputError

logger = logging.getLogger(__name__)

MIN_CASES = 5  # of each diagnosis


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


class Calibrator:
    """A trainer's handler that refits the network's calibration at each validation, and drops it in between."""

    def __init__(self, network: nn.Module, validator: Engine, prevalence: float, specificity: float) -> None:
        if not (0 < prevalence < 1 and 0 < specificity < 1):
            raise InputError(f"prevalence is {prevalence} and referral_specificity {specificity}; use shares, like 0.1")
        self.network = network
        self.validator = validator
        self.prevalence = prevalence
        self.specificity = specificity
        self.cases: list[tuple[float, bool]] = []

    def attach(self, engine: Engine) -> None:
        if Calibration.of(self.network) is not None:
            engine.add_event_handler(Events.EPOCH_STARTED, self._reset)
            engine.add_event_handler(Events.COMPLETED, self._report)
            self.validator.add_event_handler(Events.ITERATION_COMPLETED, self._collect)
            self.validator.add_event_handler(Events.EPOCH_COMPLETED, self._fit)

    def _store(self, calibration: Calibration) -> None:
        self.network.get_buffer("calibration").copy_(torch.tensor(calibration))

    def _reset(self) -> None:
        self.cases = []
        self._store(Calibration())

    def _collect(self, validator: Engine) -> None:
        self.cases += [
            (Calibration().evidence(case["look"].glaucoma_logit, case["result"]["vertical_cdr"]), case["glaucoma"] == 1)
            for case in validator.state.output  # type: ignore[union-attr]
            if "glaucoma" in case and "failure" not in case
        ]

    def _fit(self) -> None:
        scores, ill = np.array([score for score, _ in self.cases]), np.array([ill for _, ill in self.cases], bool)
        if min(ill.sum(), (~ill).sum()) >= MIN_CASES:
            self._store(Calibration.fit(scores, ill, self.prevalence, self.specificity))

    def _report(self) -> None:
        if (fitted := Calibration.of(self.network)) and math.isnan(fitted.prevalence):
            logger.warning(
                "Not calibrated: validation needs %d photographs of each diagnosis, the ill scoring higher", MIN_CASES
            )
        else:
            logger.info("%s", fitted)
