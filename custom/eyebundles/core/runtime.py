"""Getting a network ready to run: its device and precision."""

from itertools import chain
from pathlib import Path

import torch
from torch import Tensor, nn

from eyebundles.core.errors import InputError
from eyebundles.core.exports import ExportedNetwork, OnnxSession, export_format
from eyebundles.core.private_names import has_native_bfloat16
from eyebundles.core.settings import check_precision


def default_device(weights: str | Path = "") -> torch.device:
    """CUDA if present, unless the `weights` cannot run there."""
    return torch.device("cuda" if torch.cuda.is_available() and export_format(weights) is not OnnxSession else "cpu")


def checked_device(name: torch.device | str) -> torch.device:
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"device {name!r} is not available; use cpu or, with a GPU, cuda") from error


def place(network: nn.Module, device: torch.device | str) -> nn.Module:
    """Move the network to the device, in channels-last layout."""
    return network.to(device=device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def device_of(network: nn.Module) -> torch.device:
    return next(chain(network.parameters(), network.buffers())).device


def is_cuda(device: torch.device | str) -> bool:
    return torch.device(device).type == "cuda"


def to_device(tensor: Tensor, device: torch.device | str) -> Tensor:
    """A copy to a GPU goes through pinned memory, so that the host does not wait for it."""
    if is_cuda(device) and tensor.is_cpu:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def beside(tensor: Tensor, values: object) -> Tensor:
    """Numbers from the host, in the type and on the device of `tensor`."""
    return to_device(torch.as_tensor(values, dtype=tensor.dtype), tensor.device)


def used_precision(precision: str, device: torch.device) -> str:
    """`auto` is bfloat16 where the hardware has it."""
    check_precision(precision)
    if precision != "auto":
        return precision
    return "bfloat16" if has_native_bfloat16(device) else "float32"


def precision_for(network: nn.Module, precision: str) -> str:
    """What to ask of this network. For an export, `auto` is float32 on any hardware."""
    if not isinstance(network, ExportedNetwork):
        return precision
    network.check_precision(precision)
    return "float32"


def run_network(network: nn.Module, batch: Tensor, precision: str) -> Tensor:
    """The network's float32 output on its own device."""
    device = device_of(network)
    reduced = used_precision(precision, device) == "bfloat16"
    with torch.autocast(device.type, dtype=torch.bfloat16, enabled=reduced):
        return network(to_device(batch, device)).float()
