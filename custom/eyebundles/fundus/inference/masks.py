"""From a look's logits to a mask on the photograph's own grid."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from eyebundles.fundus.inference.views import Square
from eyebundles.fundus.measures.regions import bounding_box, strongest_region
from eyebundles.fundus.types import Frame


def on_photograph(square: Square, frame: Frame) -> Square:
    """A square of the working image, in the photograph's pixels."""
    return Square(*(frame.scale * px for px in (square.top + frame.top, square.left + frame.left, square.side)))


def _enlarged(maps: Tensor, square: Square, frame: Frame) -> Tensor:
    return F.interpolate(maps[None], (square.side * frame.scale,) * 2, mode="bilinear", antialias=True)[0]


def placed(patch: np.ndarray, square: Square, frame: Frame) -> np.ndarray:
    """The whole photograph's array, 0 outside the square that `patch` covers."""
    whole = np.zeros(frame.shape, patch.dtype)
    in_photograph, in_square = on_photograph(square, frame).overlap(*frame.shape)
    whole[in_photograph] = patch[in_square]
    return whole


def _log_odds(logits: Tensor) -> Tensor:
    """Of the disc and of the cup."""
    background, rim, cup = logits
    return torch.stack([torch.logaddexp(rim, cup) - background, cup - torch.logaddexp(background, rim)])


def region_probabilities(logits: Tensor, square: Square, frame: Frame) -> np.ndarray:
    """The probability of the disc and of the cup over the square, in the photograph's pixels."""
    return _enlarged(_log_odds(logits), square, frame).sigmoid_().numpy()


def draw_mask(logits: Tensor, square: Square, frame: Frame) -> np.ndarray:
    """One disc without holes and, inside it, at most one cup without holes.

    Only the pixels that a cell of the disc reaches are enlarged, by the same weights as in `region_probabilities`.
    """
    odds, side = _log_odds(logits).float(), square.side * frame.scale
    patch, cells = np.zeros((side, side), np.uint8), odds.shape[-1]
    weights = F.interpolate(torch.eye(cells)[None, None], (side, cells), mode="bilinear", antialias=True)[0, 0]
    reaches = weights.numpy() > 0
    rows, columns = (bounding_box(reaches[:, part])[0] for part in bounding_box(odds[0].numpy() > 0))
    down, across = (bounding_box(reaches[part])[1] for part in (rows, columns))
    enlarged = weights[rows, down] @ odds[:, down, across] @ weights[columns, across].T
    disc_probability, cup_probability = enlarged.sigmoid_().numpy()
    disc = strongest_region(disc_probability)
    patch[rows, columns] = disc.astype(np.uint8) + strongest_region(cup_probability * disc)
    return placed(patch, square, frame)


def most_likely_mask(logits: Tensor, square: Square, frame: Frame) -> np.ndarray:
    background, rim, cup = _enlarged(logits, square, frame).numpy()
    disc = np.maximum(rim, cup) > background
    return placed(disc.astype(np.uint8) + (disc & (cup > rim)), square, frame)
