"""The dataset and Ignite engine that keep one bad input from stopping the others."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, cast

import torch
from ignite.engine import Events
from monai.data import DataLoader, Dataset
from monai.engines import IterationEvents, SupervisedEvaluator

from eyebundles.core.case import Case, is_pending
from eyebundles.core.distributed import ShardedBatches, gathered
from eyebundles.core.errors import OUT_OF_MEMORY, InputError, memory_ran_out, root_cause
from eyebundles.core.fused import for_inference
from eyebundles.core.memory import keeping_freed_memory
from eyebundles.core.threads import MAX_WORKERS, map_in_threads

logger = logging.getLogger(__name__)


@contextmanager
def recording_failure(case: Case, passing: tuple[type[Exception], ...] = ()) -> Iterator[None]:
    """Store the reason for an error in the case instead of raising it, unless it is one of `passing`."""
    try:
        yield
    except passing:
        raise
    except Exception as error:
        cause = root_cause(error)
        if memory_ran_out(error):
            case["failure"] = OUT_OF_MEMORY
        elif isinstance(cause, InputError):
            case["failure"] = cause.reason
        else:
            logger.exception("Unexpected error on %s", case["source"])
            case["failure"] = f"unexpected error: {type(cause).__name__}: {cause}"


class CaseDataset(Dataset):
    """A MONAI dataset that returns a failed case where its transform raises."""

    def _transform(self, index: int) -> Case:
        case = dict(self.data[index])
        if is_pending(case):
            with recording_failure(case):
                case = super()._transform(index)
        return case


class CaseEvaluator(SupervisedEvaluator):
    """Runs batches that are lists of cases; `state.output` is the list of finished cases.

    MONAI's evaluator needs inputs of one size and stops at the first error. Here the inferer takes a list of
    images and returns one prediction for each, and a case that fails keeps its place.

    Up to `workers` threads each take a batch from its files through `case_handlers`; the loader only names the
    batches. Events fire on the calling thread, in order.

    Several ranks share the batches out. With `gather`, each then sees all cases, so metrics need no reduction.
    """

    def __init__(
        self,
        *,
        val_data_loader: DataLoader,
        postprocessing: Callable[[Case], Case],
        workers: int = MAX_WORKERS,
        gather: bool = True,
        **kwargs: Any,
    ) -> None:
        self.dataset = cast(Dataset, val_data_loader.dataset)
        self.batches = ShardedBatches(len(self.dataset), val_data_loader.batch_size or 1)
        self.workers = workers
        self.gather = gather
        self.case_handlers: list[Callable[[Case], None]] = []  # each is called on a worker, with a finished case
        super().__init__(val_data_loader=self.batches, decollate=False, **kwargs)
        self.postprocessing = postprocessing
        self.add_event_handler(Events.EPOCH_STARTED, self.fold_network)  # weights are loaded by then

    def run(self, global_epoch: int = 1) -> None:  # type: ignore[override]
        self.stopped = threading.Event()
        finish = partial(self._finish_batch, stopped=self.stopped)
        self.finished = map_in_threads(finish, self.batches, min(self.workers, len(self.batches)))
        with keeping_freed_memory():
            try:
                super().run(global_epoch)
            finally:
                self.stop_workers()

    def stop_workers(self) -> None:
        """No further case is handled, even if a second Ctrl-C cuts the wait for the workers short."""
        self.stopped.set()
        self.finished.close()

    def require_cases(self) -> None:
        if not self.state.epoch_length:
            raise InputError("there is nothing to analyse; give a folder with --dataset_dir")

    def transforms(self) -> list[Any]:
        """Before and after the network."""
        stages = (getattr(self.dataset, "transform", None), self.postprocessing)
        return [step for stage in stages for step in getattr(stage, "transforms", [stage])]

    def parts(self) -> list[Any]:
        """All that computes a result."""
        return [self, self.inferer, *self.network.modules(), *self.transforms()]

    def fold_network(self) -> None:
        self.folded = for_inference(self.network)

    def _iteration(self, engine: SupervisedEvaluator, batchdata: Any) -> list[Case]:  # type: ignore[override]
        self.state.batch = self.state.output = None  # frees the last batch while the next is awaited
        self.state.batch = cases = next(self.finished)
        self.state.output = gathered(cases) if self.gather else cases
        self.fire_event(IterationEvents.MODEL_COMPLETED)
        return self.state.output

    def _finish_batch(self, indices: list[int], stopped: threading.Event) -> list[Case]:
        def handle(case: Case) -> None:
            for handler in () if stopped.is_set() else self.case_handlers:
                handler(case)

        cases = list(map_in_threads(self.dataset.__getitem__, indices, len(indices)))
        if readable := [case for case in cases if is_pending(case)]:
            with suppress(RuntimeError, MemoryError):
                self.analyse(readable)
                readable = []
            for case in readable:  # one input may have exhausted the memory, which is free again: find out which
                with recording_failure(case):
                    self.analyse([case])
        list(map_in_threads(handle, cases, len(cases)))
        return cases

    def analyse(self, cases: list[Case]) -> None:
        with torch.inference_mode():
            predictions = self.inferer([case["image"] for case in cases], self.folded)  # type: ignore[arg-type]
        for case, prediction in zip(cases, predictions, strict=True):
            with recording_failure(case):
                case.update(self.postprocessing({**case, "pred": prediction}))
