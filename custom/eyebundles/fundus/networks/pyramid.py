"""A thin decoder and a mini-encoder head, on any encoder with maps at 1/4, 1/8, 1/16 and 1/32 of the view."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from eyebundles.core.layers import ChannelNorm, ConvBlock
from eyebundles.fundus.measures.calibration import Calibration
from eyebundles.fundus.networks.compact import CompactNet
from eyebundles.fundus.networks.output import join_output

DECODER_WIDTHS = (32, 48, 96, 128)


class DecoderLevel(nn.Module):
    def __init__(self, skip: int, deeper: int, width: int) -> None:
        super().__init__()
        self.lateral = ConvBlock(skip, width, 1, relu=False)
        self.narrow = ConvBlock(deeper, width, 1, relu=False)
        self.mix = ConvBlock(width, width)

    def forward(self, skip: Tensor, deeper: Tensor) -> Tensor:
        enlarged = F.interpolate(self.narrow(deeper), scale_factor=2.0, mode="bilinear")
        return self.mix(torch.relu_(self.lateral(skip) + enlarged))


class PyramidNet(CompactNet):
    """Sides are multiples of 32. Returns five maps of logits: background, rim, cup, glaucoma and right eye."""

    view_px = 192
    disc_diameters = 2.5

    def __init__(self, widths: Sequence[int], **encoder: nn.Module) -> None:
        """`widths` are the channels of the encoder's four maps, finest first; `encoder` names its parts."""
        super().__init__()
        for name, part in encoder.items():
            self.add_module(name, part)
        self.bottom = nn.Sequential(ChannelNorm(widths[-1]), ConvBlock(widths[-1], DECODER_WIDTHS[-1], 1))
        self.decoder = nn.ModuleList(
            map(DecoderLevel, widths[2::-1], DECODER_WIDTHS[:0:-1], DECODER_WIDTHS[2::-1], strict=True)
        )
        self.segment = nn.Sequential(nn.Conv2d(DECODER_WIDTHS[0], 3 * 4, 3, padding=1), nn.PixelShuffle(2))
        self.head = nn.ModuleList(ConvBlock(fine + deep, deep, 1) for fine, deep in itertools.pairwise(DECODER_WIDTHS))
        self.classify = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Dropout(0.2), nn.Conv2d(DECODER_WIDTHS[-1], 2, 1))
        self.register_buffer("calibration", torch.tensor(Calibration()))

    def forward(self, views: Tensor) -> Tensor:
        skips = self.encode(views)
        maps = [self.bottom(skips.pop())]
        for level in self.decoder:
            maps.append(level(skips.pop(), maps[-1]))
        features = maps.pop()
        regions = F.interpolate(self.segment(features).float(), scale_factor=2.0, mode="bilinear")
        for block in self.head:
            features = block(torch.cat([F.avg_pool2d(features, 2), maps.pop()], 1))
        return join_output(regions, self.classify(features))

    def groups_with(self, encoder: Sequence[nn.Module], lr_scales: Sequence[float]) -> list[dict[str, Any]]:
        """A group for each part of the encoder, then one at the full rate for all that starts at random."""
        rest = nn.ModuleList([self.bottom, self.decoder, self.segment, self.head, self.classify])
        return [
            {"params": part.parameters(), "lr_scale": scale}
            for part, scale in zip([*encoder, rest], [*lr_scales, 1], strict=True)
        ]
