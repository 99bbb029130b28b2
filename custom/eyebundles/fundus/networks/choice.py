"""Building the compact network that a run needs."""

from pathlib import Path

from eyebundles.core.errors import InputError
from eyebundles.core.runtime import read_weights
from eyebundles.fundus.networks.compact import CompactNet
from eyebundles.fundus.networks.convnext import ConvNeXtNet
from eyebundles.fundus.networks.resnet import ResNetNet

ENCODERS: dict[str, type[CompactNet]] = {"convnext_atto": ConvNeXtNet, "resnet18": ResNetNet}


def compact_network(encoder: str = "convnext_atto", weights: str | Path | None = None) -> CompactNet:
    """An untrained network of the kind that a `model.pt` or `checkpoint.pt` holds or, without one, on `encoder`."""
    if encoder not in ENCODERS:
        raise InputError(f"encoder is {encoder!r}; use one of {', '.join(ENCODERS)}")
    if weights is None or not Path(weights).is_file():  # loading reports a missing file
        return ENCODERS[encoder]()
    return ResNetNet() if "decode_deep.0.weight" in read_weights(weights) else ConvNeXtNet()
