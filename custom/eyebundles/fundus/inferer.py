"""Looking twice: at the whole photograph to find the disc, then at the disc."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from monai.inferers import Inferer
from torch import Tensor, nn

from eyebundles.fundus.network import split_output
from eyebundles.fundus.views import Circle, Square, cut_view, strongest_region
from eyebundles.runtime import run_network

FAINTEST_PEAK = 0.05
MAX_MISFIT = 0.12  # about what training misplaces and mis-sizes a close-up by
MAX_CLOSE_UPS = 3


@dataclass(frozen=True)
class Sighting:
    """The first look's disc, in pixels of the working image."""

    disc: Circle
    certainty: float  # the highest disc probability
    rival_share: float  # area taken for disc elsewhere, over the disc's area


@dataclass(frozen=True)
class CloseUp:
    """A look at the disc: region logits (background, rim, cup) over `square` of the working image."""

    sighting: Sighting
    square: Square
    logits: Tensor
    glaucoma_probability: float
    region: np.ndarray  # the disc in the view
    disc: Circle  # in pixels of the working image
    misfit: float  # the larger of the disc's offset from the square's centre and its error of scale, as shares


class TwoLookInferer(Inferer):
    """Takes 8-bit (3, rows, columns) images of any sizes; gives a CloseUp for each, or None if it shows no disc.

    The close-up spans `disc_diameters`, so the disc has one size whatever the camera's field. With `mirror`,
    its prediction is averaged with that of its mirror image, which makes left and right eyes score alike.
    A close-up that turns out to be badly framed is taken again around the disc that it shows.
    """

    def __init__(self, view_px: int, disc_diameters: float, *, mirror: bool = True, precision: str = "auto") -> None:
        self.view_px = view_px
        self.disc_diameters = disc_diameters
        self.mirror = mirror
        self.precision = precision

    def __call__(self, inputs: Sequence[Tensor], network: nn.Module) -> list[CloseUp | None]:  # type: ignore[override]
        sightings = {index: seen for index, seen in enumerate(self.locate(inputs, network)) if seen is not None}
        close_ups: list[CloseUp | None] = [None] * len(inputs)
        targets = {index: seen.disc for index, seen in sightings.items()}
        for _ in range(MAX_CLOSE_UPS):
            if not targets:
                break
            squares = [Square.around(row, column, size * self.disc_diameters) for row, column, size in targets.values()]
            regions, glaucoma = self._look([inputs[index] for index in targets], squares, network, self.mirror)
            for index, square, logits, logit in zip(targets, squares, regions, glaucoma, strict=True):
                close_ups[index] = self._close_up(sightings[index], targets[index], square, logits, logit)
            targets = {index: up.disc for index in targets if (up := close_ups[index]) and up.misfit > MAX_MISFIT}
        return close_ups

    def _close_up(
        self, sighting: Sighting, target: Circle, square: Square, logits: Tensor, glaucoma_logit: Tensor
    ) -> CloseUp | None:
        region = strongest_region(1 - logits.softmax(0)[0].numpy())
        if (in_view := Circle.of(region)) is None:
            return None
        disc = in_view.outside(square, self.view_px)
        misfit = max(math.dist(disc[:2], target[:2]) / disc.diameter, abs(math.log(disc.diameter / target.diameter)))
        return CloseUp(sighting, square, logits, glaucoma_logit.sigmoid().item(), region, disc, misfit)

    def locate(self, images: Sequence[Tensor], network: nn.Module) -> list[Sighting | None]:
        squares = [Square.holding(image) for image in images]
        regions, _ = self._look(images, squares, network, mirror=False)
        discs = 1 - regions.softmax(1)[:, 0].numpy()
        return [self._sighting(disc, square) for disc, square in zip(discs, squares, strict=True)]

    def _sighting(self, probability: np.ndarray, square: Square) -> Sighting | None:
        # A faint peak is worth a close-up too, which then confirms or rejects it.
        region = strongest_region(probability / np.clip(probability.max() / 0.9, 2 * FAINTEST_PEAK, 1))
        if (disc := Circle.of(region)) is None:
            return None
        rival_share = np.count_nonzero((probability > 0.5) & ~region) / np.count_nonzero(region)
        return Sighting(disc.outside(square, self.view_px), float(probability[region].max()), float(rival_share))

    def _look(
        self, images: Sequence[Tensor], squares: Sequence[Square], network: nn.Module, mirror: bool
    ) -> tuple[Tensor, Tensor]:
        views = torch.stack([cut_view(*pair, self.view_px) for pair in zip(images, squares, strict=True)])
        output = run_network(network, views, self.precision)
        if mirror:
            output = (output + run_network(network, views.flip(-1), self.precision).flip(-1)) / 2
        return split_output(output.cpu().contiguous())
