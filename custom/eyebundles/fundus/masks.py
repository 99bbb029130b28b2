"""From the close-up's logits to a mask on the photograph's own grid."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from eyebundles.fundus.reading import Frame
from eyebundles.fundus.views import Square, strongest_region


def on_photograph(square: Square, frame: Frame) -> Square:
    """A square of the working image, in the photograph's pixels."""
    return Square(*(frame.scale * px for px in (square.top + frame.top, square.left + frame.left, square.side)))


def draw_mask(logits: Tensor, square: Square, frame: Frame) -> np.ndarray:
    """One disc without holes and, inside it, at most one cup without holes."""
    square = on_photograph(square, frame)
    background, rim, cup = logits
    odds = torch.stack([torch.logaddexp(rim, cup) - background, cup - torch.logaddexp(background, rim)])
    resized = F.interpolate(odds[None], (square.side, square.side), mode="bilinear", antialias=True)[0]
    disc_probability, cup_probability = resized.sigmoid_().numpy()
    disc = strongest_region(disc_probability)
    patch = disc.astype(np.uint8) + strongest_region(cup_probability * disc)

    mask = np.zeros(frame.shape, np.uint8)
    in_photograph, in_square = square.overlap(*frame.shape)
    mask[in_photograph] = patch[in_square]
    return mask
