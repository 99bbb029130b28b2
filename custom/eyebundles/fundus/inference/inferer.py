"""Looking twice: at the whole photograph to find the disc, then at the disc."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from monai.inferers import Inferer
from scipy.special import expit
from torch import Tensor, nn

from eyebundles.core.runtime import device_of, run_network, to_device
from eyebundles.fundus.inference.views import Circle, Square, cut_bytes
from eyebundles.fundus.measures.calibration import Calibration
from eyebundles.fundus.measures.regions import strongest_region
from eyebundles.fundus.networks.output import mirror_output, split_output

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
class Look:
    """What the network says of `square` of the working image."""

    square: Square
    logits: Tensor  # background, rim, cup
    glaucoma_logit: float
    right_eye_logit: float | None = None
    calibration: Calibration | None = None

    @property
    def head_probability(self) -> float:
        return float(expit(self.glaucoma_logit))


@dataclass(frozen=True, kw_only=True)
class CloseUp(Look):
    """A look at the disc."""

    sighting: Sighting
    probabilities: np.ndarray  # the softmax of the logits
    region: np.ndarray  # the disc in the view
    disc: Circle  # in pixels of the working image
    misfit: float  # the larger of the disc's offset from the square's centre and its error of scale, as shares


def sighting_of(disc_probability: np.ndarray, square: Square) -> Sighting | None:
    # A faint peak is worth a close-up too, which then confirms or rejects it.
    region = strongest_region(disc_probability / np.clip(disc_probability.max() / 0.9, 2 * FAINTEST_PEAK, 1))
    if (disc := Circle.of(region)) is None:
        return None
    rival_share = np.count_nonzero((disc_probability > 0.5) & ~region) / np.count_nonzero(region)
    return Sighting(disc.outside(square, len(region)), float(disc_probability[region].max()), float(rival_share))


def close_up_of(look: Look, sighting: Sighting, target: Circle) -> CloseUp | None:
    probabilities = look.logits.softmax(0).numpy()
    region = strongest_region(1 - probabilities[0])
    if (in_view := Circle.of(region)) is None:
        return None
    disc = in_view.outside(look.square, len(region))
    misfit = max(math.dist(disc[:2], target[:2]) / disc.diameter, abs(math.log(disc.diameter / target.diameter)))
    return CloseUp(
        **vars(look), sighting=sighting, probabilities=probabilities, region=region, disc=disc, misfit=misfit
    )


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
        calibration = Calibration.of(network)
        for _ in range(MAX_CLOSE_UPS):
            if not targets:
                break
            squares = [Square.around(row, column, size * self.disc_diameters) for row, column, size in targets.values()]
            outputs = self._look([inputs[index] for index in targets], squares, network, self.mirror)
            for index, square, output in zip(targets, squares, outputs.split(1), strict=True):
                regions, glaucoma, right_eye = split_output(output)
                side = None if right_eye is None else right_eye.item()
                look = Look(square, regions[0], glaucoma.item(), side, calibration)
                close_up = close_up_of(look, sightings[index], targets[index])
                # Each retake of a "disc" that outgrows the image would multiply the view, and its memory.
                close_ups[index] = close_up if close_up and close_up.disc.diameter < max(inputs[index].shape) else None
            targets = {index: up.disc for index in targets if (up := close_ups[index]) and up.misfit > MAX_MISFIT}
        return close_ups

    def locate(self, images: Sequence[Tensor], network: nn.Module) -> list[Sighting | None]:
        squares = [Square.holding(image) for image in images]
        regions = split_output(self._look(images, squares, network, mirror=False)).regions
        return list(map(sighting_of, 1 - regions.softmax(1)[:, 0].numpy(), squares, strict=True))

    def _look(self, images: Sequence[Tensor], squares: Sequence[Square], network: nn.Module, mirror: bool) -> Tensor:
        views = torch.stack([cut_bytes(*pair, self.view_px) for pair in zip(images, squares, strict=True)])
        views = to_device(views.contiguous(), device_of(network)).float().div_(255)
        if not mirror:
            return run_network(network, views, self.precision).cpu()
        output, mirrored = run_network(network, torch.cat([views, views.flip(-1)]), self.precision).chunk(2)
        return ((output + mirror_output(mirrored)) / 2).cpu()
