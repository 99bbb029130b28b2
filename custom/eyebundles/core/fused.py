"""Layers for inference on x86, where oneDNN applies the activation in the same pass and the weights are converted once.

Unlike `torch.compile`, they need no compiler and no time to start. In float32, torch's plain layers go through MKL,
in which the shipped ConvNeXt encoder takes 1.9 times as long on an AMD processor.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn

from eyebundles.core.layers import ConvBlock, GeluLinear, fold_norms
from eyebundles.core.private_names import onednn_operators, onednn_takes_bfloat16

NO_ACTIVATION, RELU, GELU = ("none", (), ""), ("relu", (), ""), ("gelu", (), "none")  # name, scalars, approximation
TYPICAL_ROWS = 576  # of a linear layer's input; a hint for packing its weights


def for_inference(network: nn.Module) -> nn.Module:
    """An evaluation-only copy of one of our networks, with its normalisation folded and, on x86, its layers fused.

    Any other network is returned itself, in evaluation mode: its code may read its layers' weights directly.
    """
    if not (_is_ours(network) and any(_our_layers(network))):
        with suppress(NotImplementedError):  # a `torch.export` module has only one mode
            network.eval()
        return network
    folded = fold_norms(network).requires_grad_(False)
    for parent, name, child in list(_our_layers(folded)) if onednn_operators() else ():
        layer = child[0] if isinstance(child, ConvBlock) else child
        if layer.get_parameter("weight").is_cpu and _pads_with_zeros(layer):
            has_relu = isinstance(child, ConvBlock) and isinstance(child[-1], nn.ReLU)
            activation = RELU if has_relu else GELU if type(layer) is GeluLinear else NO_ACTIVATION
            setattr(parent, name, Fused(layer, activation))
    return folded


def _is_ours(module: nn.Module) -> bool:
    return type(module).__module__.startswith("eyebundles.")


def _our_layers(parent: nn.Module) -> Iterator[tuple[nn.Module, str, nn.Module]]:
    """Each convolution and linear layer that only our code calls, after its parent and its name there."""
    for name, child in parent.named_children():
        if type(child) in (ConvBlock, nn.Conv2d, nn.Linear, GeluLinear):
            yield parent, name, child
        elif _is_ours(child) or type(child) in (nn.Sequential, nn.ModuleList, nn.ModuleDict):
            yield from _our_layers(child)


def _pads_with_zeros(layer: nn.Module) -> bool:
    return not isinstance(layer, nn.Conv2d) or (layer.padding_mode == "zeros" and not isinstance(layer.padding, str))


class Fused(nn.Module):
    """A convolution or a linear layer with its activation, in the precision that autocast asks for."""

    def __init__(self, layer: Any, activation: tuple[str, tuple[()], str]) -> None:
        super().__init__()
        self.layer = layer
        self.activation = activation
        self.operators: Any = onednn_operators()
        self.has_bfloat16 = onednn_takes_bfloat16()
        self.converted: dict[torch.dtype, tuple[Tensor, Tensor | None]] = {}

    def forward(self, features: Tensor) -> Tensor:
        wanted = torch.bfloat16 if torch.is_autocast_enabled("cpu") else torch.float32
        return self._compute(features, wanted if self.has_bfloat16 else torch.float32).to(wanted)

    def _compute(self, features: Tensor, dtype: torch.dtype) -> Tensor:
        layer = self.layer
        weights = self.converted.get(dtype) or self.converted.setdefault(dtype, self._convert(dtype))
        if isinstance(layer, nn.Linear):
            return self.operators.multiply(features.to(dtype), *weights, *self.activation)
        features = features.to(dtype).contiguous(memory_format=torch.channels_last)
        geometry = layer.padding, layer.stride, layer.dilation, layer.groups
        return self.operators.convolve(features, *weights, *geometry, *self.activation)

    def _convert(self, dtype: torch.dtype) -> tuple[Tensor, Tensor | None]:
        weight, bias = self.layer.weight.to(dtype), self.layer.bias
        if isinstance(self.layer, nn.Linear):
            weight = self.operators.pack_for_multiply(weight, TYPICAL_ROWS)
        return weight, None if bias is None else bias.to(dtype)
