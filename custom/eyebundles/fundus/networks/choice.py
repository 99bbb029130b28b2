"""Building the compact network that a run needs."""

from eyebundles.fundus.networks.compact import CompactNet
from eyebundles.fundus.networks.convnext import ConvNeXtNet
from eyebundles.fundus.networks.resnet import ResNetNet
from eyebundles.fundus.networks.timm_encoder import TimmNet

OWN_ENCODERS: dict[str, type[CompactNet]] = {kind.encoder_name: kind for kind in (ConvNeXtNet, ResNetNet)}


def compact_network(encoder: str = "convnext_atto") -> CompactNet:
    """An untrained network on `encoder`: one of our two, or any other by its name in timm."""
    return OWN_ENCODERS[encoder]() if encoder in OWN_ENCODERS else TimmNet(str(encoder))
