"""The networks of Hervella et al. (2022), Fig. 2 and 3: a U-Net on a VGG-B encoder, without normalisation."""

import itertools
import math
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from eyebundles.core.errors import InputError
from eyebundles.core.weights import load_weights
from eyebundles.fundus.networks.output import join_output

DESIGNS = ("proposed", "base", "segmentation", "classification")
STRIDE = 16


def _double_convolution(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1),
        nn.ReLU(inplace=True),
        nn.Conv2d(outputs, outputs, 3, padding=1),
        nn.ReLU(inplace=True),
    )


def _initialise(module: nn.Module) -> None:
    if isinstance(module, nn.Conv2d | nn.ConvTranspose2d) and module.bias is not None:
        inputs = module.in_channels if module.transposed else module.weight[0].numel()  # per output pixel
        nn.init.normal_(module.weight, 0, math.sqrt(2 / inputs))
        nn.init.zeros_(module.bias)


class Body(nn.Module):
    """The encoder and, if asked for, the decoder. Returns the encoder's output, then the decoder's maps."""

    def __init__(self, width: int, *, decode: bool = True) -> None:
        super().__init__()
        self.widths = [width * factor for factor in (1, 2, 4, 8, 8)]
        levels = list(itertools.pairwise(self.widths[::-1])) if decode else []
        self.encoder = nn.ModuleList(map(_double_convolution, (3, *self.widths), self.widths, strict=False))
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(deep, fine, 2, 2) for deep, fine in levels)
        self.decoder = nn.ModuleList(_double_convolution(2 * fine, fine) for _, fine in levels)

    def forward(self, images: Tensor) -> list[Tensor]:
        """Takes RGB in 0..1, and pads it with black to a multiple of the stride."""
        features = 2 * F.pad(images, (0, -images.shape[3] % STRIDE, 0, -images.shape[2] % STRIDE)) - 1
        skips: list[Tensor] = []
        for block in self.encoder:
            skips.append(block(F.max_pool2d(skips[-1], 2) if skips else features))
        maps = [skips.pop()]
        for enlarge, block in zip(self.enlarge, self.decoder, strict=True):
            maps.append(block(torch.cat([enlarge(maps[-1]), skips.pop()], 1)))
        return maps


class AngiogramNet(nn.Module):
    """The body with one linear output, for self-supervised pre-training."""

    def __init__(self, width: int = 64) -> None:
        super().__init__()
        self.body = Body(width)
        self.draw = nn.Conv2d(width, 1, 1)
        self.apply(_initialise)
        nn.init.zeros_(self.draw.weight)
        nn.init.constant_(self.draw.bias, 0.5)  # type: ignore[arg-type]  # SSIM also rewards a negative image

    def forward(self, images: Tensor) -> Tensor:
        return self.draw(self.body(images)[-1])[..., : images.shape[2], : images.shape[3]]


class PaperNet(nn.Module):
    """Returns four maps of logits: background, rim, cup and glaucoma. A task that the design lacks is NaN.

    `proposed` classifies from the decoder through a mini-encoder, and `base` from the encoder. `segmentation` and
    `classification` are the single-task networks. `width` is the first block's; the paper has 64.
    The weights record `retina_px`, and refuse to load at another.
    """

    def __init__(self, design: str = "proposed", width: int = 64, retina_px: int = 720) -> None:
        super().__init__()
        if design not in DESIGNS:
            raise InputError(f"design is {design!r}; use one of {', '.join(DESIGNS)}")
        self.design = design
        self.retina_px = retina_px
        self.tasks = [design] if design in DESIGNS[2:] else list(DESIGNS[2:])
        self.body = Body(width, decode=design != "classification")
        widths = self.body.widths
        merged = zip([width, *widths], widths[1:], widths, strict=False) if design == "proposed" else []
        self.segment = nn.Conv2d(width, 3, 1) if "segmentation" in self.tasks else None
        self.head = nn.ModuleList(nn.Conv2d(pooled + skip, outputs, 1) for pooled, skip, outputs in merged)
        self.classify = nn.Conv2d(widths[-1], 1, 1) if "classification" in self.tasks else None
        self.apply(_initialise)
        if self.segment is not None:  # start from the classes' usual shares
            nn.init.normal_(self.segment.weight, 0, 0.01)
            self.segment.bias = nn.Parameter(torch.tensor([0.98, 0.015, 0.005]).log())

    def forward(self, images: Tensor) -> Tensor:
        maps = self.body(images)
        batch, _, height, width = images.shape
        regions = images.new_full((batch, 3, 1, 1), math.nan).expand(-1, -1, height, width)
        glaucoma = regions[:, :1, :1, :1]
        if self.segment is not None:
            regions = self.segment(maps[-1])[..., :height, :width]
        if self.classify is not None:
            features = maps.pop() if self.head else maps[0]
            for merge in self.head:
                features = torch.relu_(merge(torch.cat([F.avg_pool2d(features, 2), maps.pop()], 1)))
            glaucoma = self.classify(features.mean((2, 3), keepdim=True))
        return join_output(regions, glaucoma)

    def get_extra_state(self) -> Tensor:
        return torch.tensor(self.retina_px)

    def set_extra_state(self, state: Tensor) -> None:
        if int(state) != self.retina_px:
            raise InputError(f"these weights were trained with --retina_px {int(state)}, not {self.retina_px}")

    def load_encoder(self, source: str | Path) -> None:
        """Take the encoder and decoder from the weights of an `AngiogramNet` of this width."""
        pretrained = AngiogramNet(self.body.widths[0])
        load_weights(pretrained, source)
        self.body.load_state_dict({name: pretrained.body.state_dict()[name] for name in self.body.state_dict()})


def require_design(network: nn.Module, design: str) -> None:
    """MONAI accepts an overlay that has no effect, or that a later one undoes."""
    if getattr(network, "design", None) != design:
        raise InputError(f"the overlay for the {design} network must come after paper/recipe.json")
