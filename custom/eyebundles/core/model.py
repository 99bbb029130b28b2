"""A bundle's inference pipeline, built once from its `inference.json` and kept warm."""

import os
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from io import IOBase
from itertools import batched
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from ignite.engine import Engine, Events
from monai.inferers import Inferer
from monai.transforms import Compose
from torch import nn

from eyebundles.core.bundle import run_configs
from eyebundles.core.case import Case, remarks_of
from eyebundles.core.errors import InputError
from eyebundles.core.fused import for_inference
from eyebundles.core.pipeline import FramingInferer, Reader, Stage, finished, inferred, loaded, steps_of
from eyebundles.core.prediction import Prediction
from eyebundles.core.runtime import checked_device, precision_for
from eyebundles.core.settings import PathLike, Precision, check_precision
from eyebundles.core.tensors import check_invertible, check_postprocessing, moves_pixels
from eyebundles.core.threads import MAX_WORKERS, map_in_threads
from eyebundles.core.weights import Weights


class Model[Result: Prediction]:
    """The config's parts, made to fit: a stock `inferer` runs inside `framing`, and `reader` is never absent."""

    bundle: ClassVar[str]
    result_type: type[Result]

    def __init__(
        self,
        *,
        weights: Weights,
        version: str,
        network: nn.Module,
        reader: Reader,
        preprocessing: Stage,
        framing: FramingInferer,
        inferer: Inferer,
        postprocessing: Stage,
        batch_size: int = 1,
    ) -> None:
        if batch_size < 1:
            raise InputError(f"batch_size is {batch_size}; use 1 or more")
        check_invertible(steps := steps_of(preprocessing))
        moves = next((number for number, step in enumerate(steps) if moves_pixels(step)), len(steps))
        if not any(isinstance(step, Reader) for step in steps):
            steps.insert(moves, reader)
        elif not any(isinstance(step, Reader) for step in steps[:moves]):
            raise InputError(f"a transform that moves pixels must come after {type(reader).__name__}")
        if len(steps) == 1:
            steps = [copy(steps[0])]
            steps[0].in_bytes = True
        check_postprocessing(steps_of(postprocessing))
        self.weights = weights
        self.version = version
        self.network = network
        self.preprocessing = preprocessing if steps == steps_of(preprocessing) else Compose(steps)
        self.inferer: Any = inferer if isinstance(inferer, FramingInferer) else replace(framing, inferer=inferer)
        if (precision := precision_for(network, self.inferer.precision)) != self.inferer.precision:
            self.inferer = replace(self.inferer, precision=precision)
        self.postprocessing = postprocessing
        self.batch_size = batch_size

    @classmethod
    def load(
        cls,
        weights: PathLike | None = None,
        *,
        device: str | None = None,
        precision: Precision = "auto",
        overlays: Iterable[PathLike] = (),
        **settings: Any,
    ) -> Self:
        """Build the model, which takes a fraction of a second once torch is imported.

        Args:
            weights: a `model.pt`, a `checkpoint.pt` or an export; by default the shipped weights.
            device: `cpu`, `cuda`, `cuda:1`; by default CUDA if present.
            precision: `float32`, `bfloat16`, or `auto`: bfloat16 where the hardware has it.
            overlays: JSON or YAML configs to lay over `inference.json`.
            settings: entries of the config by their ids, as for `monai.bundle run`.

        Raises:
            InputError: the weights or a setting cannot be used.
        """
        settings |= model_settings(weights, device, precision)
        files = map(Path, [overlays] if isinstance(overlays, str | os.PathLike) else overlays)
        with torch.random.fork_rng(devices=[]):  # a network starts from random weights
            parser = run_configs(cls.bundle, "inference", *files, **settings, run=["@check_settings", "@model"])
        return parser.get_parsed_content("model")

    @property
    def model_version(self) -> str:
        return model_version(self.version, self.weights.sha256)

    @cached_property
    def folded(self) -> nn.Module:
        return for_inference(self.network)

    def attach(self, engine: Engine) -> None:
        """As a handler, it stops a run in which another one has loaded weights that `model_version` does not name."""
        sums = self._sums()

        @engine.on(Events.EPOCH_STARTED)
        def check_weights() -> None:
            if self._sums() != sums:
                raise InputError("a handler has changed the network's weights; give them as the setting weights")

    def _sums(self) -> list[float]:
        return [float(tensor.cpu().contiguous().nansum()) for tensor in self.network.state_dict().values()]

    def one_or_many(self, images: Any, given: Case) -> Any:
        """An array of four axes holds many."""
        is_one = (
            isinstance(images, str | bytes | IOBase)
            or not isinstance(images, Iterable)
            or getattr(images, "ndim", 4) < 4
        )
        return self.analyse([images], given)[0] if is_one else self.analyse(images, given)

    def analyse(self, images: Iterable[Any], given: Case) -> list[Result]:
        """`given` holds what a list's row could say of each of them."""

        def finish(batch: Sequence[Any]) -> list[Result]:
            cases = list(map_in_threads(load, batch, len(batch)))
            inferred(cases, lambda some: self.inferer([case["image"] for case in some], self.folded))
            return [self.result_of(finished(case, self.postprocessing)) for case in cases]

        def load(image: Any) -> Case:
            return loaded(case_of(image) | given, self.preprocessing)

        batches = list(batched(images, self.batch_size, strict=False))
        workers = min(len(batches), workers_for(self.batch_size))
        return [result for results in map_in_threads(finish, batches, workers) for result in results]

    def result_of(self, case: Case) -> Result:
        result = self.result_type(remarks=remarks_of(case)) if "failure" in case else case["result"]
        return replace(result, source=case["source"], model_version=self.model_version)


def model_settings(weights: PathLike | None, device: str | None, precision: str) -> dict[str, Any]:
    """Checked, as MONAI would evaluate some texts. What is left at its default is left to the configs."""
    check_precision(precision)
    given = {
        "weights": None if weights is None else Path(weights),
        "device": None if device is None else checked_device(device),
        "precision": None if precision == "auto" else precision,
    }
    return {name: value for name, value in given.items() if value is not None}


def case_of(image: Any) -> Case:
    if isinstance(image, str | os.PathLike):
        return dict.fromkeys(("source", "image"), Path(image))
    return {"source": None, "image": image}


def workers_for(batch_size: int) -> int:
    """A batch of one may be a volume, which is large and shares out its own B-scans."""
    return MAX_WORKERS if batch_size > 1 else 2


def model_version(release: str, weights_sha256: str) -> str:
    """Other weights never pass for ours."""
    return f"{release}+{weights_sha256[:8]}"
