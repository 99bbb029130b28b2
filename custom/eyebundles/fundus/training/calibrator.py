"""Fitting the calibration during training."""

import logging
import math

import numpy as np
import torch
from ignite.engine import Engine, Events
from torch import nn

from eyebundles.core.errors import InputError
from eyebundles.fundus.measures.calibration import Calibration

logger = logging.getLogger(__name__)

MIN_CASES = 5  # of each diagnosis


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
        for case in validator.state.output:  # type: ignore[union-attr]
            if "glaucoma" in case and (result := case.get("result")):
                evidence = Calibration().evidence(result.look.glaucoma_logit, result.vertical_cdr)
                self.cases.append((evidence, case["glaucoma"] == 1))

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
