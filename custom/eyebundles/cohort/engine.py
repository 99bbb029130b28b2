"""The dataset and Ignite engine that keep one bad input from stopping the others."""

import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import torch
from ignite.engine import Events
from monai.data import DataLoader, Dataset
from monai.engines import IterationEvents, SupervisedEvaluator

from eyebundles.case import Case, is_pending
from eyebundles.distributed import ShardedBatches, gathered, world_size
from eyebundles.errors import InputError, root_cause
from eyebundles.layers import fold_norms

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
        if isinstance(cause, InputError):
            case["failure"] = cause.reason
        else:
            logger.exception("Unexpected error on %s", case["source"])
            case["failure"] = f"unexpected error: {type(cause).__name__}: {cause}"


def map_in_threads(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """Map in order, on as many threads as torch uses. Image codecs release the GIL, so files overlap well."""
    workers = min(len(items), torch.get_num_threads())
    if workers < 2:
        return [function(item) for item in items]
    with ThreadPoolExecutor(workers) as pool:
        return list(pool.map(function, items))


class CaseDataset(Dataset):
    """A MONAI dataset that returns a failed case where its transform raises."""

    def __getitems__(self, indices: list[int]) -> list[Case]:
        return map_in_threads(self._transform, indices)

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

    Several ranks share the batches out. With `gather`, each then sees all cases, so metrics need no reduction.
    """

    def __init__(self, *, postprocessing: Callable[[Case], Case], gather: bool = True, **kwargs: Any) -> None:
        if world_size() > 1:
            whole = kwargs["val_data_loader"]
            batches = ShardedBatches(len(whole.dataset), whole.batch_size)
            options = {"collate_fn": list, "num_workers": whole.num_workers}
            kwargs["val_data_loader"] = DataLoader(whole.dataset, batch_sampler=batches, **options)
        self.gather = gather
        super().__init__(decollate=False, **kwargs)
        self.postprocessing = postprocessing
        self.add_event_handler(Events.EPOCH_STARTED, self.fold_network)  # weights are loaded by then

    def require_cases(self) -> None:
        if not self.state.epoch_length:
            raise InputError("there is nothing to analyse; give a folder with --dataset_dir")

    def fold_network(self) -> None:
        self.folded = fold_norms(self.network)

    def _iteration(self, engine: SupervisedEvaluator, batchdata: list[Case]) -> list[Case]:  # type: ignore[override]
        if readable := [case for case in batchdata if is_pending(case)]:
            try:
                self.analyse(readable)
            except (RuntimeError, MemoryError):  # one input may have exhausted the memory: find out which
                for case in readable:
                    with recording_failure(case):
                        self.analyse([case])
        self.state.output = gathered(batchdata) if self.gather else batchdata
        self.fire_event(IterationEvents.MODEL_COMPLETED)
        return self.state.output

    def analyse(self, cases: list[Case]) -> None:
        with torch.inference_mode():
            predictions = self.inferer([case["image"] for case in cases], self.folded)  # type: ignore[arg-type]
        for case, prediction in zip(cases, predictions, strict=True):
            with recording_failure(case):
                case.update(self.postprocessing({**case, "pred": prediction}))
