"""The shipped decoder and head on an encoder that timm builds. Needs the `timm` extra."""

from typing import Any

import torch
from torch import Tensor, nn

from eyebundles.core.errors import InputError
from eyebundles.fundus.networks.compact import standardise
from eyebundles.fundus.networks.pyramid import PyramidNet

STRIDES = (4, 8, 16, 32)
ENCODER_LR_SCALE = 0.2


class TimmNet(PyramidNet):
    """Takes a name of timm's, such as `resnet50` or `convnext_tiny.fb_in22k`, and downloads nothing."""

    timm_names = {"encoder.model.": ""}  # noqa: RUF012

    def __init__(self, encoder_name: str) -> None:
        encoder, widths = _build_encoder(encoder_name, self.view_px)
        super().__init__(widths, encoder=encoder)
        self.encoder_name = encoder_name
        self.timm_model = encoder.pretrained_cfg.get("hf_hub_id")

    @property
    def stem(self) -> nn.Module:  # type: ignore[override]
        return next(layer for layer in self.modules() if isinstance(layer, nn.Conv2d))

    def encode(self, views: Tensor) -> list[Tensor]:
        return list(self.get_submodule("encoder")(standardise(views)))

    def parameter_groups(self) -> list[dict[str, Any]]:
        return self.groups_with([self.get_submodule("encoder")], [ENCODER_LR_SCALE])


def _build_encoder(name: str, view_px: int) -> tuple[Any, list[int]]:
    """The encoder, under the parameter names of timm's files, and the channels of its last four maps."""
    try:
        import timm
    except ImportError as error:
        raise InputError(f"encoder {name!r} needs the `timm` extra; convnext_atto and resnet18 do not") from error
    if not timm.is_model(name):  # which also keeps out `hf-hub:` names, whose building would download
        raise InputError(f"encoder is {name!r}; use convnext_atto, resnet18 or a name in timm.list_models()")
    unfit = f"encoder {name!r} does not give maps at strides {STRIDES} of a {view_px} px view"
    try:
        encoder = timm.create_model(name, features_only=True, feature_cls="getter", out_indices=len(STRIDES))
        with torch.no_grad():
            maps = encoder.eval()(torch.zeros(1, 3, view_px, view_px))
    except Exception as error:  # each of timm's families refuses in its own way
        raise InputError(f"{unfit}: {error}") from error
    if [level.shape[2:] for level in maps] != [(view_px // stride,) * 2 for stride in STRIDES]:
        raise InputError(unfit)
    return encoder.train(), [level.shape[1] for level in maps]
