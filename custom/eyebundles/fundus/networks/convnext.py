"""The shipped network, on a ConvNeXt-Atto encoder (Liu et al. 2022).

The encoder is ours because timm's takes 1.3 times as long in bfloat16, even fused, and adds 0.8 s to each start.
Of that, 0.6 s is torchvision, which MONAI imports wherever it is installed.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from eyebundles.core.layers import ChannelNorm, GeluLinear
from eyebundles.fundus.networks.pyramid import PyramidNet

WIDTHS, DEPTHS = (40, 80, 160, 320), (2, 2, 6, 2)
DROP_PATHS = (0.0, 0.03, 0.1, 0.1)
STAGE_LR_SCALES = (0.1, 0.15, 0.2, 0.2)


class Block(nn.Module):
    def __init__(self, width: int, drop_path: float) -> None:
        super().__init__()
        self.conv_dw = nn.Conv2d(width, width, 7, padding=3, groups=width)
        self.norm = ChannelNorm(width)
        self.fc1, self.fc2 = GeluLinear(width, 4 * width), nn.Linear(4 * width, width)
        self.gamma = nn.Parameter(torch.full((width,), 0.1))
        self.drop_path = drop_path

    def forward(self, features: Tensor) -> Tensor:
        change = self.fc2(self.fc1(self.norm(self.conv_dw(features)).permute(0, 2, 3, 1)))
        scale = self.gamma[:, None, None]
        if self.training:
            scale = scale * F.dropout(torch.ones_like(change[:, :1, :1, :1]), self.drop_path)
        else:
            scale = scale.to(change.dtype)  # or autocast would convert the sum up here, and down in the next block
        return torch.addcmul(features, change.permute(0, 3, 1, 2), scale)


class Stage(nn.Sequential):
    def __init__(self, inputs: int, width: int, depth: int, drop_path: float) -> None:
        super().__init__()
        if inputs != width:
            self.downsample = nn.Sequential(ChannelNorm(inputs), nn.Conv2d(inputs, width, 2, 2))
        self.blocks = nn.Sequential(*(Block(width, drop_path) for _ in range(depth)))


class ConvNeXtNet(PyramidNet):
    encoder_name = "convnext_atto"
    timm_model = "timm/convnext_atto.d2_in1k"
    timm_names = {".fc": ".mlp.fc"}  # noqa: RUF012

    def __init__(self) -> None:
        stem = nn.Sequential(nn.Conv2d(3, WIDTHS[0], 4, 4), ChannelNorm(WIDTHS[0]))
        stages = nn.ModuleList(map(Stage, (WIDTHS[0], *WIDTHS), WIDTHS, DEPTHS, DROP_PATHS, strict=False))
        super().__init__(WIDTHS, stem=stem, stages=stages)

    def parameter_groups(self) -> list[dict[str, Any]]:
        return self.groups_with([nn.ModuleList([self.stem, self.stages[0]]), *self.stages[1:]], STAGE_LR_SCALES)
