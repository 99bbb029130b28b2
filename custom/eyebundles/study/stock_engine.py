"""MONAI's own `SupervisedEvaluator` as the engine of a study."""

from collections.abc import Callable
from typing import Any

from ignite.engine import Events
from monai.engines import IterationEvents, SupervisedEvaluator, default_prepare_batch
from torch import nn

from eyebundles.core.case import Case, is_pending
from eyebundles.core.distributed import world_size
from eyebundles.core.errors import InputError
from eyebundles.core.pipeline import inferred, settled, steps_of
from eyebundles.study.engine import images_of, inputs_for, with_amp


class StockEngine:
    """Has the evaluator pass lists of cases through its inferer and postprocessing, as a CaseEvaluator does.

    It works on one batch at a time, and an error in a stock transform of postprocessing ends the run.
    """

    def __init__(self, engine: SupervisedEvaluator) -> None:
        loader: Any = engine.data_loader
        if world_size() > 1 or loader.collate_fn is not list or loader.drop_last:
            raise InputError("MONAI's evaluator needs one process, and a loader that gives every case in lists")
        self.state, self.dataset = engine.state, loader.dataset
        self.case_handlers: list[Callable[[Case], None]] = []
        self.gather = False
        engine.add_event_handler(Events.STARTED, self._take_over)  # it has no network while handlers attach
        engine.add_event_handler(IterationEvents.FORWARD_COMPLETED, self._offer)
        engine.add_event_handler(IterationEvents.MODEL_COMPLETED, self._finish)  # after its postprocessing

    def transforms(self) -> list[Any]:
        return steps_of(self.dataset.transform)

    def stop_workers(self) -> None:
        """It has none."""

    def _take_over(self, engine: Any) -> None:
        if engine.inferer == self._infer:  # a second run
            return
        self.network, self.inferer = engine.network.to(self.state.device), with_amp(engine.inferer, engine.amp or None)
        self.prepare_batch = images_of if engine.prepare_batch is default_prepare_batch else engine.prepare_batch
        engine.prepare_batch, engine.inferer = lambda cases, *_, **__: (cases, None), self._infer

    def _infer(self, cases: list[Case], network: nn.Module) -> None:
        self.cases = cases
        inferred(
            cases, lambda some: self.inferer(inputs_for(some, list, self.prepare_batch, self.state.device), network)
        )

    def _offer(self) -> None:
        """MONAI maps its postprocessing over a tuple, and does not try to take one apart."""
        self.state.batch, self.state.output = None, tuple(filter(is_pending, self.cases))

    def _finish(self) -> None:
        done = map(settled, self.state.output)
        self.state.output = [next(done) if is_pending(case) else case for case in self.cases]
        for case in self.state.output:
            for handler in self.case_handlers:
                handler(case)
