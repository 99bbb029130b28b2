"""Layers for inference on x86, where oneDNN applies the activation in the same pass and the weights are converted once.

They call the operators that `torch.compile` would choose, without its compiling or its need for a C++ compiler.
In float32, torch's plain layers go through MKL, which is much slower on AMD processors.
"""

from typing import Any

import torch
from torch import Tensor, nn

from eyebundles.core.layers import ConvBlock, GeluLinear, fold_norms

NO_ACTIVATION, RELU, GELU = ("none", (), ""), ("relu", (), ""), ("gelu", (), "none")  # name, scalars, approximation
TYPICAL_ROWS = 576  # of a linear layer's input; a hint for packing its weights


def for_inference(network: nn.Module) -> nn.Module:
    """An evaluation-only copy with its normalisation folded and, on x86, its layers fused."""
    folded = fold_norms(network).requires_grad_(False)
    if torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512"):
        _fuse_children(folded)
    return folded


def _fuse_children(parent: nn.Module) -> None:
    for name, child in parent.named_children():
        layer = child[0] if isinstance(child, ConvBlock) else child
        if type(layer) not in (nn.Conv2d, nn.Linear, GeluLinear):
            _fuse_children(child)
        elif layer.get_parameter("weight").is_cpu and _pads_with_zeros(layer):
            has_relu = isinstance(child, ConvBlock) and isinstance(child[-1], nn.ReLU)
            activation = RELU if has_relu else GELU if type(layer) is GeluLinear else NO_ACTIVATION
            setattr(parent, name, Fused(layer, activation))


def _pads_with_zeros(layer: nn.Module) -> bool:
    return not isinstance(layer, nn.Conv2d) or (layer.padding_mode == "zeros" and not isinstance(layer.padding, str))


class Fused(nn.Module):
    """A convolution or a linear layer with its activation, in the precision that autocast asks for."""

    def __init__(self, layer: Any, activation: tuple[str, tuple[()], str]) -> None:
        super().__init__()
        self.layer = layer
        self.activation = activation
        self.has_bfloat16 = torch.ops.mkldnn._is_mkldnn_bf16_supported()  # else it refuses that type
        self.converted: dict[torch.dtype, tuple[Tensor, Tensor | None]] = {}

    def forward(self, features: Tensor) -> Tensor:
        wanted = torch.bfloat16 if torch.is_autocast_enabled("cpu") else torch.float32
        return self._compute(features, wanted if self.has_bfloat16 else torch.float32).to(wanted)

    def _compute(self, features: Tensor, dtype: torch.dtype) -> Tensor:
        layer = self.layer
        weights = self.converted.get(dtype) or self.converted.setdefault(dtype, self._convert(dtype))
        if isinstance(layer, nn.Linear):
            return torch.ops.mkldnn._linear_pointwise.default(features.to(dtype), *weights, *self.activation)
        features = features.to(dtype).contiguous(memory_format=torch.channels_last)
        geometry = layer.padding, layer.stride, layer.dilation, layer.groups
        return torch.ops.mkldnn._convolution_pointwise.default(features, *weights, *geometry, *self.activation)

    def _convert(self, dtype: torch.dtype) -> tuple[Tensor, Tensor | None]:
        weight, bias = self.layer.weight.to(dtype), self.layer.bias
        if isinstance(self.layer, nn.Linear):
            weight = torch.ops.mkldnn._reorder_linear_weight(weight, TYPICAL_ROWS)
        return weight, None if bias is None else bias.to(dtype)
