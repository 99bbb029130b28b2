"""A compact network on the first three stages of a ResNet-18: the one in weights of format version 1.

The encoder is ours because timm's takes 1.1 times as long, even fused, and adds 0.8 s to each start.
"""

import itertools
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from eyebundles.core.layers import ConvBlock
from eyebundles.fundus.networks.compact import CompactNet
from eyebundles.fundus.networks.output import join_output


class ResidualBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.first = ConvBlock(inputs, outputs, stride=stride)
        self.second = ConvBlock(outputs, outputs, relu=False)
        self.shortcut = nn.Identity() if stride == 1 else ConvBlock(inputs, outputs, 1, stride, relu=False)

    def forward(self, features: Tensor) -> Tensor:
        return torch.relu_(self.second(self.first(features)) + self.shortcut(features))


class ResNetNet(CompactNet):
    """Sides are multiples of 16. Returns four maps of logits: background, rim, cup and glaucoma."""

    view_px = 160
    disc_diameters = 2.2
    encoder_name = "resnet18"
    timm_model = "timm/resnet18.a1_in1k"
    timm_names = {  # noqa: RUF012
        "stem.0.0": "conv1",
        "stem.0.1": "bn1",
        "stages.0": "layer1",
        "stages.1": "layer2",
        "stages.2": "layer3",
        "first.0": "conv1",
        "first.1": "bn1",
        "second.0": "conv2",
        "second.1": "bn2",
        "shortcut": "downsample",
    }

    def __init__(self, decoder_widths: tuple[int, int, int] = (128, 64, 32), dropout: float = 0.2) -> None:
        super().__init__()
        deep, middle, fine = decoder_widths
        self.stem = nn.Sequential(ConvBlock(3, 64, 7, 2), nn.MaxPool2d(3, 2, 1))
        self.stages = nn.ModuleList(
            nn.Sequential(ResidualBlock(inputs, outputs), ResidualBlock(outputs, outputs))
            for inputs, outputs in itertools.pairwise((64, 64, 128, 256))
        )
        self.decode_deep = ConvBlock(256, deep)
        self.decode_middle = ConvBlock(deep + 128, middle)
        self.decode_fine = nn.Sequential(ConvBlock(middle + 64, fine), ConvBlock(fine, fine))
        self.segment = nn.Conv2d(fine, 3, 1)
        self.head_middle = ConvBlock(fine + middle, middle, 1)
        self.head_deep = ConvBlock(middle + deep, deep, 1)
        self.classify = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Dropout(dropout), nn.Conv2d(deep, 1, 1))

    def forward(self, views: Tensor) -> Tensor:
        skips = self.encode(views)
        deep = self.decode_deep(skips[2])
        middle = self.decode_middle(torch.cat([F.interpolate(deep, scale_factor=2.0, mode="bilinear"), skips[1]], 1))
        fine = self.decode_fine(torch.cat([F.interpolate(middle, scale_factor=2.0, mode="bilinear"), skips[0]], 1))

        head = self.head_middle(torch.cat([F.avg_pool2d(fine, 2), middle], 1))
        head = self.head_deep(torch.cat([F.avg_pool2d(head, 2), deep], 1))
        regions = F.interpolate(self.segment(fine).float(), scale_factor=4.0, mode="bilinear")
        return join_output(regions, self.classify(head))

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [{"params": self.parameters()}]
