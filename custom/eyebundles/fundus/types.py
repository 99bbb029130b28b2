"""A photograph, what the network says of it, and the result."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from PIL import Image
from scipy.special import expit
from torch import Tensor

from eyebundles.core.errors import InputError
from eyebundles.core.findings import Finding
from eyebundles.core.prediction import Measures, Prediction
from eyebundles.fundus.inference.views import Circle, Square
from eyebundles.fundus.measures.calibration import Calibration
from eyebundles.fundus.measures.disc import RimProfile


@dataclass(frozen=True)
class Frame:
    """Where a working image lies in its photograph: pixel (0, 0) starts at `scale * (top, left)`."""

    shape: tuple[int, int]  # of the whole upright photograph
    scale: int = 1
    top: int = 0
    left: int = 0


@dataclass(frozen=True, eq=False)
class Photograph:
    pixels: Tensor  # the working image: the 8-bit field of view, (3, rows, columns)
    frame: Frame
    side: str | None = None  # from the header
    device: str | None = None
    findings: tuple[Finding, ...] = ()


@dataclass(frozen=True)
class Sighting:
    """The first look's disc, in pixels of the working image."""

    disc: Circle
    certainty: float  # the highest disc probability
    rival_share: float  # area taken for disc elsewhere, over the disc's area


@dataclass(frozen=True)
class Look:
    """What the network says of `square` of the working image. What it has no head for is NaN."""

    square: Square
    logits: Tensor  # background, rim, cup
    glaucoma_logit: float
    right_eye_logit: float | None = None
    calibration: Calibration | None = None
    findings: tuple[Finding, ...] = ()

    @property
    def head_probability(self) -> float:
        return float(expit(self.glaucoma_logit))

    @property
    def segments(self) -> bool:
        return not self.logits[0, 0, 0].isnan()


@dataclass(frozen=True, kw_only=True)
class CloseUp(Look):
    """A look at the disc."""

    sighting: Sighting
    probabilities: np.ndarray  # the softmax of the logits
    region: np.ndarray  # the disc in the view
    disc: Circle  # in pixels of the working image
    misfit: float  # the larger of the disc's offset from the square's centre and its error of scale, as shares


@dataclass(frozen=True, kw_only=True)
class GlaucomaMeasures(Measures):
    glaucoma_probability: float | None = None
    vertical_cdr: float | None = None
    disc_height_px: int | None = None
    cup_height_px: int | None = None
    horizontal_cdr: float | None = None
    area_cdr: float | None = None
    refer: bool | None = None
    referral_threshold: float | None = None
    side: Literal["right", "left"] | None = None
    side_source: Literal["list", "header", "image"] | None = None
    disc_width_px: int | None = None
    cup_width_px: int | None = None
    disc_area_px: int | None = None
    cup_area_px: int | None = None
    disc_x_px: float | None = None
    disc_y_px: float | None = None
    cup_x_px: float | None = None
    cup_y_px: float | None = None
    rim_to_disc_ratio: float | None = None
    thinnest_rim_deg: int | None = None
    rim_inferior_px: float | None = None
    rim_superior_px: float | None = None
    rim_nasal_px: float | None = None
    rim_temporal_px: float | None = None
    isnt_holds: bool | None = None
    device: str | None = None


@dataclass(frozen=True, kw_only=True)
class GlaucomaPrediction(GlaucomaMeasures, Prediction):
    """The result for one photograph, with the measures of `results.csv` as attributes.

    Attributes:
        mask: (rows, columns) of the upright photograph: 0 background, 1 rim, 2 cup.
        rim_profile: the rim's width and the disc's diameter, every 5 degrees clockwise from the top.

    >>> from skimage.data import retina
    >>> from eyebundles import GlaucomaModel
    >>> eye = GlaucomaModel.load().predict(retina())
    >>> eye.mask.shape, eye.measures()["side"], eye.plot().size
    ((1411, 1411), 'left', (1152, 384))
    """

    mask: np.ndarray | None = field(default=None, repr=False, compare=False)
    rim_profile: RimProfile | None = field(default=None, repr=False, compare=False)
    photograph: Photograph | None = field(default=None, repr=False, compare=False)
    square: Square | None = field(default=None, repr=False, compare=False)  # the close-up's place in the working image
    look: Look | None = field(default=None, repr=False, compare=False)

    def plot(self) -> Image.Image:
        """The overlay: the field, the disc in green and the cup in blue, and the rim profile. A notebook shows it."""
        from eyebundles.fundus.io.overlay import draw_overlay

        if self.mask is None:
            raise InputError(f"there is no outline to draw: {self.message}")
        return draw_overlay(self)
