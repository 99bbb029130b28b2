"""The private names of torch and MONAI that we use. A release may drop any, so each has a plain path beside it."""

import pkgutil
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import torch


def _find(name: str) -> Any:
    """What torch has under this dotted name, or None."""
    try:
        return pkgutil.resolve_name(name)
    except ImportError, AttributeError:
        return None


class OneDnnOperators(NamedTuple):
    convolve: Any  # with an activation, as is `multiply`
    multiply: Any
    pack_for_multiply: Any


def onednn_operators() -> OneDnnOperators | None:
    """Those that `torch.compile` would choose on x86. Without them, use torch's plain layers."""
    names = ("_convolution_pointwise", "_linear_pointwise", "_reorder_linear_weight")
    found = [_find(f"torch:ops.mkldnn.{name}.default") for name in names]
    is_x86 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    return OneDnnOperators(*found) if is_x86 and torch.backends.mkldnn.is_available() and all(found) else None


def onednn_takes_bfloat16() -> bool:
    """Unlike the processor's flags, oneDNN's own answer heeds `ONEDNN_MAX_CPU_ISA`."""
    ask = _find("torch:ops.mkldnn._is_mkldnn_bf16_supported")
    return ask() if ask else _has_avx512_bfloat16()


def _has_avx512_bfloat16() -> bool:
    return torch.cpu.get_capabilities().get("avx512_bf16", False)


def has_native_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and _has_avx512_bfloat16() and onednn_takes_bfloat16()


def keeping_compiled_activations() -> AbstractContextManager[None] | None:
    """Stops a compiled backward pass from reusing memory that a second one needs. Without it, do not compile."""
    config = _find("torch._functorch.config")
    return config.patch(donated_buffer=False) if hasattr(config, "donated_buffer") else None


def cached_items(dataset: object) -> list[Any]:
    """What a MONAI `CacheDataset` holds in memory; nothing for another dataset."""
    return list(getattr(dataset, "_cache", ()))
