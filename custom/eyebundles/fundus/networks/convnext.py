"""The shipped network: a ConvNeXt-Atto encoder (Liu et al. 2022), a thin decoder and a mini-encoder head."""

import itertools
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from eyebundles.core.layers import ConvBlock, GeluLinear
from eyebundles.fundus.measures.calibration import Calibration
from eyebundles.fundus.networks.compact import CompactNet
from eyebundles.fundus.networks.output import join_output

WIDTHS, DEPTHS = (40, 80, 160, 320), (2, 2, 6, 2)
DECODER_WIDTHS = (32, 48, 96, 128)
STAGE_LR_SCALES = (0.1, 0.15, 0.2, 0.2)


class ChannelNorm(nn.LayerNorm):
    def forward(self, features: Tensor) -> Tensor:
        last = features.permute(0, 2, 3, 1).float()  # with few channels, the bfloat16 kernel takes thrice as long
        normalised = F.layer_norm(last, self.normalized_shape, self.weight, self.bias, 1e-6)
        return normalised.to(features.dtype).permute(0, 3, 1, 2)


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


class DecoderLevel(nn.Module):
    def __init__(self, skip: int, deeper: int, width: int) -> None:
        super().__init__()
        self.lateral = ConvBlock(skip, width, 1, relu=False)
        self.narrow = ConvBlock(deeper, width, 1, relu=False)
        self.mix = ConvBlock(width, width)

    def forward(self, skip: Tensor, deeper: Tensor) -> Tensor:
        enlarged = F.interpolate(self.narrow(deeper), scale_factor=2.0, mode="bilinear")
        return self.mix(torch.relu_(self.lateral(skip) + enlarged))


class ConvNeXtNet(CompactNet):
    """Sides are multiples of 32. Returns five maps of logits: background, rim, cup, glaucoma and right eye."""

    view_px = 192
    disc_diameters = 2.5
    timm_model = "timm/convnext_atto.d2_in1k"
    timm_names = {".fc": ".mlp.fc"}  # noqa: RUF012

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, WIDTHS[0], 4, 4), ChannelNorm(WIDTHS[0]))
        self.stages = nn.ModuleList(
            map(Stage, (WIDTHS[0], *WIDTHS), WIDTHS, DEPTHS, (0.0, 0.03, 0.1, 0.1), strict=False)
        )
        self.bottom = nn.Sequential(ChannelNorm(WIDTHS[-1]), ConvBlock(WIDTHS[-1], DECODER_WIDTHS[-1], 1))
        self.decoder = nn.ModuleList(
            map(DecoderLevel, WIDTHS[2::-1], DECODER_WIDTHS[:0:-1], DECODER_WIDTHS[2::-1], strict=False)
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

    def parameter_groups(self) -> list[dict[str, Any]]:
        encoder = [nn.ModuleList([self.stem, self.stages[0]]), *self.stages[1:]]
        rest = nn.ModuleList([self.bottom, self.decoder, self.segment, self.head, self.classify])
        return [
            {"params": part.parameters(), "lr_scale": scale}
            for part, scale in zip([*encoder, rest], [*STAGE_LR_SCALES, 1], strict=True)
        ]
