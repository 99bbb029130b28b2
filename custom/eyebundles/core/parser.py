"""The config that is being run, for the few parts that must see it whole."""

import json
import sys
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from monai.bundle import ConfigComponent, ConfigParser
from torch import nn

from eyebundles.core.weights import Spec


def running_parser() -> ConfigParser:
    """MONAI hands a component no way to its parser, which is therefore sought among the callers."""
    callers = (frame.f_locals.get("self") for frame, _ in traceback.walk_stack(None))
    return next(caller for caller in callers if isinstance(caller, ConfigParser))


def network_spec(network: nn.Module, architectures: Mapping[str, Callable[..., nn.Module]]) -> Spec | None:
    """How the config's `network_def` can be built again, unless that takes more than classes and plain values."""
    parser, names = running_parser(), {builder: name for name, builder in architectures.items()}

    def plain(place: str) -> Any:
        entry, built = parser[place], parser.ref_resolver.get_resolved_content(place)
        if isinstance(entry, str) and entry.startswith("@"):
            return plain(entry[1:])
        if not ConfigComponent.is_instantiable(entry):
            return json.loads(json.dumps(built))
        if not isinstance(built, nn.Module) or entry["_target_"].rpartition(".")[2] not in _names_of(type(built)):
            raise TypeError("a function builds it")
        arguments = {name: plain(f"{place}::{name}") for name in entry if name not in ConfigComponent.non_arg_keys}
        return {"_target_": names.get(type(built), f"{type(built).__module__}.{type(built).__name__}"), **arguments}

    with suppress(TypeError):
        return getattr(network, "spec", None) or plain("network_def")
    return None


def _names_of(kind: type) -> set[str]:
    """MONAI has several for some networks."""
    return {name for name, value in vars(sys.modules[kind.__module__]).items() if value is kind}
