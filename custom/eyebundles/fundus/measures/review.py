"""Deciding whether a disc can be reported.

The limits were set on the training sets, on degraded photographs and on images that show no disc.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from torch import Tensor

from eyebundles.core.errors import InputError
from eyebundles.core.findings import Finding, doubt
from eyebundles.fundus.inference.views import Circle, Square, cut_view
from eyebundles.fundus.measures.disc import CUP
from eyebundles.fundus.measures.regions import bounding_box, dilated, eroded
from eyebundles.fundus.types import CloseUp, Photograph

MIN_DISC_PX = 45
MAX_CUT_SHARE = 0.03
CUT_OFF = doubt("disc_cut_off", "the disc is cut off by the edge of the field")
MAX_MISFIT = 0.12  # about what training misplaces and mis-sizes a close-up by
OF_THE_OUTLINE = ("disc_place_uncertain", "disc_outline_uncertain", "no_cup", "other_view")  # a grader settles these


@dataclass(frozen=True)
class DiscSigns:
    """What the close-up says about its own quality."""

    haze: float  # area that is neither clearly disc nor clearly not, over the disc's area
    cup_haze: float  # the same for the cup, also over the disc's area
    cut_share: float  # of the disc's surround that lies outside the field of view
    burnt_share: float  # of the disc whose green is saturated
    detail: float  # mean Laplacian in the disc over its brightness; vessels give about 0.025
    redness: float  # red minus blue, over red

    @classmethod
    def of(cls, image: Tensor, close_up: CloseUp) -> DiscSigns:
        unclear = np.abs(close_up.probabilities - 0.5) < 0.4
        view = cut_view(image, close_up.square, len(close_up.region)).numpy()
        box = bounding_box(close_up.region, margin=4)  # as far as the filters reach
        disc, green, brightness = close_up.region[box], view[1][box], view[:, box[0], box[1]].max(0)
        surround = dilated(np.pad(disc, 2), 2, diagonal=True) & ~np.pad(disc, 2)
        red, _, blue = view.mean((1, 2))
        return cls(
            haze=np.count_nonzero(unclear[0]) / np.count_nonzero(disc),
            cup_haze=np.count_nonzero(unclear[CUP]) / np.count_nonzero(disc),
            cut_share=float(np.mean(np.pad(brightness, 2)[surround] < 0.12 * np.median(brightness[disc]))),
            burnt_share=float(np.mean(green[disc] > 0.98)),
            detail=float(np.abs(ndimage.gaussian_laplace(green, 1))[disc].mean() / max(green[disc].mean(), 1e-3)),
            redness=float((red - blue) / max(red, 1e-3)),
        )


def flat_share(image: Tensor, disc: Circle) -> float:
    """The share of the disc's middle that has one exact colour. A small palette merges the cup and rim that way."""
    (rows, columns), _ = Square.around(disc.row, disc.column, 0.8 * disc.diameter).overlap(*image.shape[1:])
    colours = image[:, rows, columns].numpy().reshape(3, -1).T @ [1 << 16, 1 << 8, 1]
    return float(np.unique(colours, return_counts=True)[1].max(initial=0) / max(colours.size, 1))


def roughness(image: Tensor) -> float:
    """The strong edges of the whole field's red, as a share of its brightness. The training photographs reach 0.2."""
    view = cut_view(image, Square.holding(image), 96).numpy()
    edges = np.hypot(*np.gradient(np.log(view[0] + 0.05)))[eroded(view.max(0) > 0.06, 3)]
    return float(np.percentile(edges, 90)) if edges.size else 0.0


def review_disc(photograph: Photograph, close_up: CloseUp, cdr: float | None) -> tuple[list[Finding], float]:
    """A doubt for each sign that the measures may be wrong, and the outlines' uncertainty. Fails what shows no disc."""
    image, sighting = photograph.pixels, close_up.sighting
    signs, diameter_px = DiscSigns.of(image, close_up), close_up.disc.diameter * photograph.frame.scale
    height, width = image.shape[1:]
    down, across = abs(close_up.disc.row - height / 2), abs(close_up.disc.column - width / 2)
    if signs.redness < 0.02:
        raise InputError("not a colour fundus photograph: its colours are not a retina's", code="not_a_photograph")
    unsure, vague = sighting.certainty < 0.7, signs.haze > 0.45
    if roughness(image) > (0.2 if unsure or vague else 0.4):
        raise InputError("not a colour fundus photograph: it has too many sharp edges", code="not_a_photograph")
    if signs.haze > (0.9 if sighting.certainty > 0.5 else 0.5):
        raise InputError("no optic disc found with a clear outline", code="no_disc")
    is_flat, is_long = flat_share(image, close_up.disc) > 0.05, max(height, width) > 1.65 * min(height, width)
    is_aside = down > max(0.18 * max(height, width), 1.5 * across)
    checks = {
        doubt("disc_place_uncertain", "the disc's position is uncertain"): unsure or close_up.misfit > 2 * MAX_MISFIT,
        doubt("second_disc", "there may be a second disc"): sighting.rival_share > 0.5,
        doubt("field_elongated", "the field is too elongated for one eye"): is_long,
        doubt("on_its_side", "the photograph may lie on its side"): is_aside,
        doubt("disc_outline_uncertain", "the disc's outline is uncertain"): vague,
        CUT_OFF: signs.cut_share > MAX_CUT_SHARE,
        doubt("disc_overexposed", "the disc is overexposed"): signs.burnt_share > 0.55,
        doubt("few_colours", "the disc has too few colours, as in a palette image"): is_flat,
        doubt("disc_blurred", "the disc is blurred"): signs.detail < 0.008,
        doubt("disc_small", f"the disc is only {diameter_px:.0f} px wide"): diameter_px < MIN_DISC_PX,
        doubt("no_cup", "no cup found"): cdr == 0,
    }
    return [finding for finding, holds in checks.items() if holds], signs.haze + signs.cup_haze
