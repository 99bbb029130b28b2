"""A U-Net with one decoder or several, at the capacity of the proposed model."""

from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from eyebundles.core.errors import InputError
from eyebundles.core.layers import ConvBlock
from eyebundles.oct.networks.multidecoder import exchange_maps
from eyebundles.oct.paper.designs import DESIGNS, Design, design_named

LEVELS = 5


def _block(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(ConvBlock(inputs, outputs), ConvBlock(outputs, outputs))


class Level(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.up = nn.ConvTranspose2d(inputs, outputs, 2, 2)
        self.block = _block(2 * outputs, outputs)

    def forward(self, features: Tensor, skip: Tensor) -> Tensor:
        return self.block(torch.cat([self.up(features), skip], 1))


class Body(nn.Module):
    """Returns the log-odds of each of the design's regions against its decoder's background."""

    def __init__(self, design: Design, widths: Sequence[int]) -> None:
        super().__init__()
        self.design = design
        self.encoder = nn.ModuleList(_block(*pair) for pair in pairwise((1, *widths)))
        self.decoders = nn.ModuleDict(
            {
                name: nn.ModuleList(
                    Level(inputs * (1 + len(others) if level else 1), outputs)
                    for level, (inputs, outputs) in enumerate(pairwise(widths[::-1]))
                )
                for name, others in design.listens_to().items()
            }
        )
        decoders = zip(design.names, design.decoders, strict=True)
        self.heads = nn.ModuleDict({name: nn.Conv2d(widths[0], len(regions), 1) for name, regions in decoders})
        for head in self.heads.values():
            nn.init.constant_(head.bias, -3)  # type: ignore[arg-type]  # the regions are thin

    def forward(self, features: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for stage in self.encoder:
            features = stage(F.max_pool2d(features, 2) if skips else features)
            skips.append(features := features.contiguous(memory_format=torch.channels_last))
        maps = dict.fromkeys(self.decoders, skips.pop())
        for level, skip in enumerate(reversed(skips)):
            if level:
                maps = exchange_maps(maps, self.design.listens_to(), gradient_flow=self.design.gradient_flow)
            maps = {name: self.decoders[name][level](own, skip) for name, own in maps.items()}  # type: ignore[index]
        return torch.cat([self.heads[name](own) for name, own in maps.items()], 1)


def matched_widths(design: Design, width: int) -> list[int]:
    """Each level's channels, such that the design has as many parameters as the proposed one at `width`."""

    def widths(first: float) -> list[int]:
        return [round(first * 2**level) for level in range(LEVELS)]

    def size(design: Design, first: float) -> int:
        with torch.device("meta"):
            return sum(weight.numel() for weight in Body(design, widths(first)).parameters())

    return widths(width * (size(DESIGNS["proposed"], width) / size(design, width)) ** 0.5)


class PaperNet(Body):
    """Takes (batch, 1, rows, columns) B-scans and brings each to zero mean and unit variance.

    The weights record the design and the size, and refuse to load with others.
    """

    def __init__(self, design: str = "proposed", width: int = 32, rows: int = 256, columns: int = 256) -> None:
        if rows % 2 ** (LEVELS - 1) or columns % 2 ** (LEVELS - 1):
            raise InputError(f"rows and columns are {rows} and {columns}; use multiples of {2 ** (LEVELS - 1)}")
        super().__init__(design_named(design), matched_widths(design_named(design), width))
        self.design_name = design
        self.setup = f"--design {design} --width {width} --rows {rows} --columns {columns}"

    def forward(self, bscans: Tensor) -> Tensor:
        return super().forward(F.instance_norm(bscans))

    def get_extra_state(self) -> Tensor:
        return torch.tensor(list(self.setup.encode()), dtype=torch.uint8)

    def set_extra_state(self, state: Tensor) -> None:
        if (trained := bytes(state.tolist()).decode()) != self.setup:
            raise InputError(f"these weights were trained with {trained}")
