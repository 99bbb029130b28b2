"""Taking cases from their files to their results, so that one bad input stops no other."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from monai.inferers import Inferer
from monai.transforms import Transform
from torch import Tensor, nn

from eyebundles.core.case import Case, is_pending, recording_failure
from eyebundles.core.errors import InputError
from eyebundles.core.runtime import run_network
from eyebundles.core.settings import check_precision
from eyebundles.core.tensors import as_loaded_image, from_bytes

type Stage = Callable[[Case], Case]


@dataclass(kw_only=True)
class FramingInferer(Inferer):
    """Takes images of any sizes, shows the network views of them such as it was trained on, and gives each a `pred`.

    A stock `inferer` is given the views, and so decides how the network runs on them.
    """

    precision: str = "auto"
    inferer: Inferer | None = None

    def __post_init__(self) -> None:
        check_precision(self.precision)

    def run(self, views: Tensor, network: nn.Module) -> tuple[Tensor, bool]:
        """The output, and whether the network saw other windows than the whole views."""
        if self.inferer is None:
            return run_network(network, views, self.precision), False
        sizes = set()

        def run_on(windows: Tensor) -> Tensor:
            sizes.add(windows.shape[2:])
            return run_network(network, windows, self.precision)

        return self.inferer(views, run_on).as_subclass(Tensor), sizes != {views.shape[2:]}


class Reader(Transform):
    """Reads a case's `input`, and gives its `image` in 0..1.

    Our inferers turn that back into 8 bits, at a third of a large photograph's time for both ways. So a model whose
    reader is followed by no other transform has it stay `in_bytes`.
    """

    in_bytes = False

    def as_image(self, pixels: Tensor) -> Tensor:
        image = as_loaded_image(pixels)
        return image if self.in_bytes else from_bytes(image)


class Step(Transform):
    """A step of postprocessing, which works from the key that it `reads`.

    If a later transform replaces that key, `settled` takes the step again, so that an overlay can append to the list.
    """

    reads: ClassVar[str]

    @abstractmethod
    def apply(self, data: Case) -> Case:
        """The keys to add."""

    def __call__(self, data: Case) -> Case:
        if "failure" in (data := dict(data)):
            return data
        with recording_failure(data):
            data |= self.apply(data) | {"steps": (*data.get("steps", ()), (self, data[self.reads]))}
        return data


def settled(case: Case) -> Case:
    """After postprocessing. The image, which is the largest part of a case, is no longer needed."""
    steps = case.pop("steps", ())
    first = next((number for number, (step, read) in enumerate(steps) if case[step.reads] is not read), len(steps))
    for step, _ in steps[first:]:
        case = step(case)
    dropped = ("steps", "image", *["result"] * ("failure" in case))
    return {key: value for key, value in case.items() if key not in dropped}


def loaded(case: Case, preprocessing: Stage) -> Case:
    if is_pending(case := dict(case)):
        with recording_failure(case):
            case = preprocessing(case)
    return case


def inferred(cases: Sequence[Case], infer: Callable[[Sequence[Case]], Sequence[Tensor]]) -> None:
    """Gives each pending case its `pred`, or else its failure."""

    @torch.inference_mode()
    def predict(batch: Sequence[Case]) -> None:
        for case, pred in zip(batch, infer(batch), strict=True):
            case["pred"] = pred

    if len(pending := list(filter(is_pending, cases))) > 1:
        with suppress(RuntimeError, MemoryError, InputError):
            return predict(pending)
    for case in pending:  # one input may have exhausted the memory, which is free again: find out which
        with recording_failure(case):
            predict([case])


@torch.inference_mode()
def finished(case: Case, postprocessing: Stage) -> Case:
    if is_pending(case):
        with recording_failure(case):
            return settled(postprocessing(case))
    return case


def steps_of(stage: Any) -> list[Any]:
    """The transforms of a Compose, or the one transform."""
    return [] if stage is None else list(stage.flatten().transforms) if hasattr(stage, "flatten") else [stage]
