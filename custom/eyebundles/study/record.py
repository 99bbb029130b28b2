"""What a run was made with: `run.json`."""

import json
import platform
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from importlib import metadata
from typing import Any

import torch
from monai.transforms import Compose

from eyebundles.core.model import Model, model_version
from eyebundles.core.runtime import used_precision

RECORD_NAME = "run.json"
FORMAT_VERSION = 3  # of `run.json` and the journal
LIBRARIES = ("eyebundles", "monai", "torch", "pytorch-ignite", "numpy", "scipy", "pillow", "nibabel", "pydicom")


def described(part: Any) -> Any:
    """A built part of a config as plain values, so that an override at any depth shows."""
    if isinstance(part, Compose):
        part = part.transforms
    if isinstance(part, Mapping):
        return {str(name): described(value) for name, value in part.items()}
    if isinstance(part, list | tuple):
        return [described(item) for item in part]
    if part is None or isinstance(part, str | int | float):
        return part
    if hasattr(part, "__qualname__") or not hasattr(part, "__dict__"):
        return getattr(part, "__qualname__", None) or str(part)
    public = {name: value for name, value in vars(part).items() if not name.startswith("_")}
    return {"type": type(part).__name__, **described(public)}


@dataclass(frozen=True)
class RunRecord:
    """`settings` are the built parts that shape a result. `device` and `precision` are those that the network used."""

    bundle: str
    bundle_version: str
    weights_sha256: str
    settings: dict[str, Any]
    device: str = ""
    precision: str | None = None
    corrects: str | None = None  # the name of the run that `measure` started from
    unused_corrections: dict[str, str] = field(default_factory=dict)  # each file, and why

    @classmethod
    def of(cls, model: Model[Any], settings: Mapping[str, Any]) -> RunRecord:
        parts = {name: getattr(model, name) for name in ("preprocessing", "inferer", "postprocessing")}
        return cls(model.bundle, model.version, model.weights.sha256, described({**settings, **parts}))

    def run_by(self, inferer: Any, device: torch.device) -> RunRecord:
        """With what the engine really uses."""
        precision = used_precision(getattr(inferer, "precision", "float32"), device)
        settings = self.settings | {"inferer": described(inferer) | {"precision": precision}}
        return replace(self, settings=settings, device=str(device), precision=precision)

    @property
    def model_version(self) -> str:
        return model_version(self.bundle_version, self.weights_sha256)

    def as_json(self, code_sha256: str) -> str:
        installed = {
            package.name.lower(): package.version for name in LIBRARIES for package in metadata.distributions(name=name)
        }
        versions = {"python": platform.python_version(), **installed}
        record = {"format": FORMAT_VERSION, **vars(self), "code_sha256": code_sha256, "versions": versions}
        return json.dumps(record, indent=2)
