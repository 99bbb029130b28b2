"""Looks on their way through stock transforms: into a `pred`, out of it, and back to where the photograph lay."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from monai.data import MetaTensor
from torch import Tensor

from eyebundles.core.errors import InputError
from eyebundles.core.findings import doubt
from eyebundles.fundus.inference.views import Circle, Square
from eyebundles.fundus.measures.regions import strongest_region
from eyebundles.fundus.types import CloseUp, Look, Sighting

FAINTEST_PEAK = 0.05
MAX_TURN, MAX_STRETCH = 0.4, 1.2  # in radians, and of one axis over the other; training seldom goes further
SURE_LOGIT = 8  # for a label, which comes without a probability


def as_pred(look: Look | None) -> MetaTensor:
    """A copy, as some stock transforms work in place. Without a disc, it is all background."""
    logits = torch.tensor([SURE_LOGIT, 0.0, 0.0]).view(3, 1, 1).expand(3, 8, 8) if look is None else look.logits
    return MetaTensor(logits.clone(), meta={"look": look})


def look_of(pred: Tensor) -> Look | None:
    if "look" not in getattr(pred, "meta", ()):
        reason = (
            "pred does not say where the network looked; give the evaluator the model's inferer, and keep pred's meta"
        )
        raise InputError(reason, code="bad_config")
    return pred.meta["look"]  # type: ignore[attr-defined]


def as_logits(pred: Tensor) -> Tensor:
    """Undoes a softmax or a sigmoid, and takes labels or one-hot maps as sure."""
    maps = pred.as_subclass(Tensor).float()
    if len(maps) == 1 and torch.isin(maps, torch.arange(3.0)).all():
        maps = (maps == torch.arange(3).view(3, 1, 1)).float()
    if maps.ndim != 3 or len(maps) != 3:
        raise InputError(f"pred has the shape {tuple(maps.shape)}; it needs 3 channels, or labels", code="bad_config")
    if maps.min() < 0 or maps.max() > 1:
        return maps
    least = math.exp(-2 * SURE_LOGIT)
    return maps.clamp(min=least).log() if (maps.sum(0) - 1).abs().max() < 1e-3 else maps.logit(least)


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
    seen: dict[str, Any] = {
        "sighting": sighting,
        "probabilities": probabilities,
        "region": region,
        "disc": disc,
        "misfit": misfit,
    }
    return CloseUp(**vars(look) | seen)


def resampled(maps: Tensor, old: Square, new: Square, cells: int, to_old: np.ndarray | None = None) -> Tensor:
    """Maps of one square, over another. `to_old` is the affine between the pixel indices of their images."""
    steps = (torch.arange(cells) + 0.5) * new.side / cells
    points = torch.cartesian_prod(steps + new.top, steps + new.left)
    if to_old is not None:
        points = F.pad(points - 0.5, (0, 1), value=1) @ torch.from_numpy(to_old[:2].T).float() + 0.5
    grid = (2 * (points - torch.tensor(old[:2])).flip(-1) / old.side - 1).view(1, cells, cells, 2)
    return F.grid_sample(maps[None], grid, padding_mode="border", align_corners=False)[0]


def as_loaded(look: Look, logits: Tensor, back: np.ndarray) -> tuple[Look, Tensor]:
    """The look, and further `logits` of its square, in the image as it was before preprocessing moved it."""
    if np.array_equal(back, np.eye(3)) or not isinstance(look, CloseUp):
        return look, logits
    top, left, side = look.square
    row, column, _ = back @ [top + side / 2 - 0.5, left + side / 2 - 0.5, 1] + 0.5
    square = Square.around(row, column, side * np.sqrt(np.abs(np.linalg.det(back))))
    own, logits = (
        resampled(maps, look.square, square, maps.shape[-1], np.linalg.inv(back)) for maps in (look.logits, logits)
    )
    stretches = np.linalg.svdvals(back[:2, :2])
    down, across = back[:2, 1]  # where the view's right lies in the photograph
    right_eye = None if look.right_eye_logit is None else look.right_eye_logit * np.sign(across)
    look = replace(look, square=square, logits=own, right_eye_logit=right_eye)
    if math.atan2(abs(down), abs(across)) > MAX_TURN or stretches[0] > MAX_STRETCH * stretches[1]:
        turned = doubt("other_view", "preprocessing has turned or stretched the disc more than training does")
        look = replace(look, glaucoma_logit=math.nan, right_eye_logit=None, findings=(*look.findings, turned))
    moved = close_up_of(look, look.sighting, look.disc)
    if moved is None:
        raise InputError("no optic disc found", code="no_disc")
    return replace(moved, misfit=look.misfit), logits
