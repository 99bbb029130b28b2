"""Building the compact network that a run needs."""

from pathlib import Path

from eyebundles.core.runtime import read_weights
from eyebundles.fundus.networks.compact import CompactNet
from eyebundles.fundus.networks.convnext import ConvNeXtNet
from eyebundles.fundus.networks.resnet import ResNetNet
from eyebundles.fundus.networks.timm_encoder import TimmNet

OWN_ENCODERS: dict[str, type[CompactNet]] = {kind.encoder_name: kind for kind in (ConvNeXtNet, ResNetNet)}


def compact_network(encoder: str = "convnext_atto", weights: str | Path | None = None) -> CompactNet:
    """An untrained network on `encoder`: one of our two, or any other by its name in timm.

    A `model.pt` or `checkpoint.pt` with one of our two encoders brings its own.
    """
    if weights is not None and Path(weights).is_file():  # loading reports a missing file
        names = read_weights(weights)
        if "stem.0.weight" in names or "stem.0.0.weight" in names:
            return ConvNeXtNet() if "stem.0.weight" in names else ResNetNet()
    return OWN_ENCODERS[encoder]() if encoder in OWN_ENCODERS else TimmNet(str(encoder))
