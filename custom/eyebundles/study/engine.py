"""The dataset and Ignite engine that keep one bad input from stopping the others."""

import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

import torch
from ignite.engine import Events
from monai.data import DataLoader, Dataset, list_data_collate
from monai.engines import IterationEvents, SupervisedEvaluator, default_prepare_batch
from monai.inferers import Inferer
from torch import Tensor, nn

from eyebundles.core.case import Case
from eyebundles.core.distributed import from_first_rank, gathered, own_share
from eyebundles.core.errors import InputError
from eyebundles.core.fused import for_inference
from eyebundles.core.memory import keeping_freed_memory
from eyebundles.core.model import workers_for
from eyebundles.core.pipeline import FramingInferer, Stage, finished, inferred, loaded, steps_of
from eyebundles.core.runtime import checked_device, device_of
from eyebundles.core.tensors import from_bytes
from eyebundles.core.threads import map_in_threads


class CaseDataset(Dataset):
    """A MONAI dataset that returns a failed case where its transform raises."""

    def _transform(self, index: int) -> Case:
        return loaded(self.data[index], self.transform)


def require_cases(dataset: Sequence[Case]) -> None:
    """MONAI's engines end without an error when they have nothing to do."""
    if not len(dataset):
        raise InputError("there is nothing to analyse; give a folder with --dataset_dir")


def images_of(batch: Any, device: Any = None, non_blocking: bool = False) -> tuple[Any, None]:
    """A `prepare_batch` for a list of cases too, whose images may differ in size. The inferer moves what it needs."""
    if isinstance(batch, list):
        return [case["image"] for case in batch], None
    return default_prepare_batch(batch, device, non_blocking)[0], None


def inputs_for(
    cases: Sequence[Case], collate: Callable[..., Any], prepare: Callable[..., Any], device: Any
) -> list[Tensor]:
    """What the inferer gets. Each case keeps its own, as that records how it was moved."""
    if collate is list and prepare is images_of:
        return [case["image"] for case in cases]
    collate = list_data_collate if collate is list else collate  # a stock prepare_batch takes MONAI's kind of batch
    inputs = list(prepare(collate([{"image": from_bytes(case["image"])} for case in cases]), device, False)[0])
    if len(inputs) != len(cases):
        raise InputError("collate_fn and prepare_batch must give one image for each input", code="bad_config")
    for case, image in zip(cases, inputs, strict=True):
        case["image"] = image
    return inputs


def with_amp(inferer: Any, amp: bool | None) -> Any:
    """MONAI's switch chooses between our precisions."""
    if isinstance(inferer, Inferer) and not isinstance(inferer, FramingInferer):
        raise InputError(f"{type(inferer).__name__} would not frame the images; give it as the top-level inferer")
    if amp is None or inferer is None:
        return inferer
    if inferer.precision not in ("auto", precision := "bfloat16" if amp else "float32"):
        raise InputError(f"amp is {amp}, and precision is {inferer.precision}; give one of them")
    return replace(inferer, precision=precision)


class CaseEvaluator(SupervisedEvaluator):
    """Runs batches of cases; `state.output` is the list of finished ones. Without a `network` it only postprocesses.

    MONAI's evaluator needs inputs of one size, stops at the first error, and works on one batch at a time. Here a case
    that fails keeps its place, and up to `workers` threads each take a batch from its files through `case_handlers`.
    Events fire on the calling thread, in order.

    Several ranks share the batches out. While `gather` is on, each then sees all cases, so metrics need no reduction.
    """

    def __init__(
        self,
        *,
        device: torch.device | str,
        val_data_loader: DataLoader,
        network: nn.Module | None,
        inferer: Any,
        postprocessing: Stage,
        prepare_batch: Callable[..., Any] = images_of,
        amp: bool | None = None,
        decollate: bool = True,
        workers: int | None = None,
        **kwargs: Any,
    ) -> None:
        if not decollate:
            raise InputError("decollate is False, and postprocessing takes one case at a time")
        self.loader, self.dataset = val_data_loader, cast(Dataset, val_data_loader.dataset)
        self.workers = workers or workers_for(val_data_loader.batch_size or 1)
        self.gather = True
        self.results: Generator[list[Case]] | None = None
        self.case_handlers: list[Callable[[Case], None]] = []  # each is called on a worker, with a finished case
        turns = range(len(own_share([[]] * len(val_data_loader))))
        parts: dict[str, Any] = {"network": network, "inferer": with_amp(inferer, amp), "prepare_batch": prepare_batch}
        super().__init__(
            checked_device(device), turns, decollate=False, iteration_update=self._next_batch, **parts, **kwargs
        )
        self.postprocessing = postprocessing
        self.add_event_handler(Events.EPOCH_STARTED, self._begin)  # weights are loaded by then

    def run(self, global_epoch: int = 1) -> None:  # type: ignore[override]
        self.stopped, self.results = threading.Event(), None
        with keeping_freed_memory():
            try:
                super().run(global_epoch)
            finally:
                self.stop_workers()

    def stop_workers(self) -> None:
        """No further case is handled, even if a second Ctrl-C cuts the wait for the workers short."""
        self.stopped.set()
        if self.results is not None:
            self.results.close()

    def transforms(self) -> list[Any]:
        """Before and after the network."""
        return [*steps_of(getattr(self.dataset, "transform", None)), *steps_of(self.postprocessing)]

    def _begin(self) -> None:
        if self.network is not None:
            is_there = device_of(self.network) == self.state.device
            self.folded = for_inference(self.network if is_there else self.network.to(self.state.device))
        batches = from_first_rank(list(self.loader.batch_sampler or ()))
        if sorted(index for batch in batches for index in batch) != list(range(len(self.dataset))):
            raise InputError("the loader must give each input once; leave out drop_last and any sampler")
        loaders = zip(batches := own_share(batches), self._loaders(batches), strict=True)
        finish = partial(self._finish_batch, stopped=self.stopped)
        self.results = map_in_threads(finish, loaders, min(self.workers, len(batches)))

    def _loaders(self, batches: list[list[int]]) -> Iterator[Callable[[], list[Case]]]:
        """For each batch, what gives its cases: on the worker's own threads, unless the loader has processes."""
        if not self.loader.num_workers:
            return (partial(list, map_in_threads(self.dataset.__getitem__, batch, len(batch))) for batch in batches)
        names = ("num_workers", "timeout", "worker_init_fn", "multiprocessing_context", "prefetch_factor")
        options = {name: getattr(self.loader, name) for name in names}
        return (cases.copy for cases in DataLoader(self.dataset, batch_sampler=batches, collate_fn=list, **options))

    def _next_batch(self, *_: object) -> list[Case]:
        assert self.results is not None
        self.state.batch = self.state.output = None  # frees the last batch while the next is awaited
        self.state.batch = cases = next(self.results)
        self.state.output = gathered(cases) if self.gather else cases
        self.fire_event(IterationEvents.MODEL_COMPLETED)
        return self.state.output

    def _finish_batch(self, batch: tuple[list[int], Callable[[], list[Case]]], stopped: threading.Event) -> list[Case]:
        def finish(case: Case) -> Case:
            case = finished(case, self.postprocessing)
            for handler in () if stopped.is_set() else self.case_handlers:
                handler(case)
            return case

        def infer(cases: Sequence[Case]) -> Any:
            inputs: Any = inputs_for(cases, self.loader.collate_fn, self.prepare_batch, self.state.device)
            return self.inferer(inputs, self.folded)

        (indices, load), listed = batch, getattr(self.dataset, "data", self.dataset)
        cases = [listed[index] | case for index, case in zip(indices, load(), strict=True)]  # a cache may be older
        if self.network is not None:
            inferred(cases, infer)
        return list(map_in_threads(finish, cases, len(cases)))
