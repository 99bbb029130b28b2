"""Weights that say which network and settings they belong to.

A `model.pt` stays a plain state dict, which MONAI and torch load strictly. Its description lies in the dict's own
metadata. Weights of format 1 have none, and each bundle works theirs out from their keys.
"""

import importlib
import json
import pickle
import sys
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from eyebundles.core.digests import file_digest
from eyebundles.core.errors import InputError, reading
from eyebundles.core.exports import ExportedNetwork, export_format

FORMAT_VERSION = 2
type State = Mapping[str, Tensor]
type Spec = dict[str, Any]  # as in a config: `_target_`, and the arguments as plain values


@dataclass(frozen=True)
class Description:
    """`network` is None where only a config can build it. `settings` say how images are framed for it."""

    bundle: str
    network: Spec | None
    settings: dict[str, Any] = field(default_factory=dict)
    format: int = FORMAT_VERSION

    def as_json(self) -> str:
        return json.dumps(asdict(self))


def described_state(network: nn.Module, description: Description | None) -> State:
    """What to save."""
    state: Any = network.state_dict()
    state.update({key: value.cpu().contiguous() for key, value in state.items()})
    if description is not None:
        state._metadata["eyebundles"] = {"description": description.as_json()}
    return state


def read_state(path: str | Path) -> State:
    """The network's weights in a `model.pt` or a `checkpoint.pt`."""
    if export_format(path):
        raise InputError("an export only predicts; to train, or for evaluate.json, give the model.pt", path)
    if Path(str(path)).suffix == ".ts":  # torch would advise loading it unsafely
        raise InputError("TorchScript cannot be used; give the model.pt, or a file from `eyebundles export`", path)
    with reading(path):
        try:
            content = torch.load(path, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError as error:  # torch's message advises loading it unsafely
            raise InputError("not a file of weights") from error
        if not isinstance(content, dict):
            raise InputError("not a file of weights")
    return content.get("network", content)


def load_state(network: nn.Module, state: State, path: object) -> None:
    """Strictly. MONAI's `CheckpointLoader` does the same, but a mismatch ends in a dump of keys."""
    try:
        network.load_state_dict(state, strict=True)
    except RuntimeError as error:
        raise InputError(f"these are not weights of this bundle's {type(network).__name__}", path) from error


def load_weights(network: nn.Module, path: str | Path) -> None:
    load_state(network, read_state(path), path)


class Weights:
    """Weights or an export. A missing file has the `usual` description, as MONAI's tools build networks without."""

    usual: ClassVar[Description]
    architectures: ClassVar[Mapping[str, Callable[..., nn.Module]]]  # ours, by names that outlast their modules

    def __init__(self, path: str | Path) -> None:
        self.path = Path(str(path))

    @classmethod
    def describe_format_1(cls, state: State) -> Description:
        raise NotImplementedError

    @cached_property
    def state(self) -> State:
        return read_state(self.path)

    @cached_property
    def exported(self) -> ExportedNetwork | None:
        with reading(self.path):
            return kind(self.path.read_bytes()) if (kind := export_format(self.path)) else None

    @cached_property
    def sha256(self) -> str:
        return file_digest(self.path)

    @cached_property
    def description(self) -> Description:
        if not self.path.is_file():
            return self.usual
        notes = self.exported.notes if self.exported else getattr(self.state, "_metadata", {}).get("eyebundles", {})
        if not (text := notes.get("description")):
            return self.describe_format_1(self.state)
        with reading(self.path):
            if (stored := json.loads(text))["format"] > FORMAT_VERSION:
                raise InputError("was written by a later release of eyebundles; upgrade")
            if stored["bundle"] != self.usual.bundle:
                raise InputError(f"these are not weights of this bundle, but of {stored['bundle']}")
            return Description(**stored)

    def setting(self, name: str) -> Any:
        return self.description.settings[name]

    def network(self) -> nn.Module:
        """Untrained, unless it is an export."""
        spec = self.description.network
        if self.exported:
            return self.exported
        if spec is None:
            reason = "these are not weights of this bundle's networks; for your own, give its network_def in an overlay"
            raise InputError(reason, self.path)
        with reading(self.path):
            return self.build(spec)

    def load_into(self, network: nn.Module) -> Self:
        if not self.exported:
            load_state(network, self.state, self.path)
        elif network is not self.exported:
            raise InputError("an export holds its own network; leave network_def out of the overlays", self.path)
        _ = self.sha256  # now, as the file may be replaced or removed while the model is in use
        return self

    @classmethod
    def build(cls, spec: Spec) -> nn.Module:
        """A file is no config: it can only name classes of networks, and nothing in it is evaluated."""

        def argument(value: Any) -> Any:
            return cls.build(value) if isinstance(value, dict) and "_target_" in value else value

        builder = cls.architectures.get(spec["_target_"]) or _network_class(spec["_target_"])
        network: Any = builder(**{name: argument(value) for name, value in spec.items() if name != "_target_"})
        network.spec = spec
        return network


def _network_class(name: str) -> type[nn.Module]:
    module, _, kind = name.rpartition(".")
    if module.partition(".")[0] in sys.stdlib_module_names or "__main__" in module.split(".")[1:]:
        raise InputError(f"its network, {name}, is no torch module")
    try:
        found = getattr(importlib.import_module(module), kind)
    except ImportError, AttributeError, ValueError:
        raise InputError(f"its network, {name}, cannot be imported; install it, or put it on PYTHONPATH") from None
    if not (isinstance(found, type) and issubclass(found, nn.Module)):
        raise InputError(f"its network, {name}, is no torch module")
    return found
