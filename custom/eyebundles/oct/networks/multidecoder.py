"""The compact multi-decoder network (Asgari et al. 2019), with an ILM branch."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from eyebundles.core.layers import ConvBlock

BRANCHES = ("ilm", "rpe", "bm", "region")
LISTENS_TO = {"ilm": [], "rpe": ["region"], "bm": ["region"], "region": ["rpe", "bm"]}


def exchange_maps(
    maps: dict[str, Tensor], listens_to: dict[str, list[str]], gradient_flow: bool = False
) -> dict[str, Tensor]:
    """Each decoder's maps, joined by those of the decoders that it listens to."""
    shared = maps if gradient_flow else {name: own.detach() for name, own in maps.items()}
    return {name: torch.cat([own] + [shared[other] for other in listens_to[name]], 1) for name, own in maps.items()}


class UpBlock(nn.Module):
    """Doubles the resolution and adds the encoder's map. Narrowing before upsampling keeps it cheap."""

    def __init__(self, inputs: int, skip: int, outputs: int) -> None:
        super().__init__()
        self.narrow = nn.Conv2d(inputs, outputs, 1, bias=False)
        self.skip = nn.Conv2d(skip, outputs, 1)
        self.mix = ConvBlock(outputs, outputs)

    def forward(self, features: Tensor, skip: Tensor) -> Tensor:
        return self.mix(torch.relu_(self.skip(skip).add_(F.interpolate(self.narrow(features), scale_factor=2.0))))


class DrusenNet(nn.Module):
    """One encoder and a decoder for each of `BRANCHES`; `region` is what lies between the RPE and BM, and fluid.

    At each level the RPE and BM decoders exchange maps with the region's, without gradient flow. Takes
    (batch, 1, rows, columns) in 0..1, of any size, and returns one map of logits for each branch.
    """

    listens_to: dict[str, list[str]]

    def __init__(
        self,
        encoder_widths: Sequence[int] = (16, 32, 48, 64, 96),
        decoder_widths: Sequence[int] = (48, 32, 16, 8),
    ) -> None:
        super().__init__()
        if len(decoder_widths) != len(encoder_widths) - 1:
            raise ValueError(f"{len(encoder_widths)} encoder widths need {len(encoder_widths) - 1} decoder widths")
        self.listens_to = LISTENS_TO
        self.multiple = 2 ** len(encoder_widths)
        self.encoder = nn.ModuleList(
            nn.Sequential(ConvBlock(inputs, outputs, 6 if inputs == 1 else 3, 2), ConvBlock(outputs, outputs))
            for inputs, outputs in itertools.pairwise((1, *encoder_widths))
        )
        levels = list(zip((encoder_widths[-1], *decoder_widths), encoder_widths[-2::-1], decoder_widths, strict=False))
        self.decoders: Any = nn.ModuleDict(
            {
                branch: nn.ModuleList(
                    UpBlock(inputs * (1 + len(LISTENS_TO[branch]) if level else 1), skip, outputs)
                    for level, (inputs, skip, outputs) in enumerate(levels)
                )
                for branch in BRANCHES
            }
        )
        self.heads = nn.ModuleDict({branch: nn.Conv2d(decoder_widths[-1], 4, 1) for branch in BRANCHES})
        for head in self.heads.values():
            nn.init.constant_(head.bias, -4)  # type: ignore[arg-type]  # most pixels are on no surface

    def forward(self, bscans: Tensor) -> Tensor:
        rows, columns = bscans.shape[-2:]
        features = F.pad(bscans, (0, -columns % self.multiple, 0, -rows % self.multiple)) * 4 - 1
        skips = []
        for stage in self.encoder:
            # Strides cannot tell the layouts of a one-channel input apart, so the first stage may lose it.
            features = stage(features).contiguous(memory_format=torch.channels_last)
            skips.append(features)

        maps = {branch: skips[-1] for branch in self.listens_to}  # noqa: C420  # TorchScript lacks fromkeys
        for level in range(len(skips) - 1):
            inputs = exchange_maps(maps, self.listens_to) if level else maps.copy()
            for branch, decoder in self.decoders.items():
                # TorchScript takes no variable index.
                for index, block in enumerate(decoder):
                    if index == level:
                        maps[branch] = block(inputs[branch], skips[-2 - level])
        logits = torch.cat([head(maps[branch]) for branch, head in self.heads.items()], 1)
        batch, _, height, width = logits.shape
        cells = logits.reshape(batch, -1, 2, 2, height, width).permute(0, 1, 4, 2, 5, 3)  # pixel_shuffle is slower
        return cells.reshape(batch, -1, 2 * height, 2 * width)[..., :rows, :columns]
