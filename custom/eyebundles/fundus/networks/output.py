"""The one tensor that every network returns. MONAI's shape check and exporters cannot take several."""

from typing import NamedTuple

import torch
from torch import Tensor


class Logits(NamedTuple):
    regions: Tensor  # (batch, 3, rows, columns): background, rim, cup
    glaucoma: Tensor  # (batch,); NaN from a network that only segments
    right_eye: Tensor | None  # (batch,), from a network that tells the side


def join_output(regions: Tensor, scores: Tensor) -> Tensor:
    """The region maps, then each of the (batch, n, 1, 1) scores repeated at every pixel."""
    repeated = scores.float().expand(-1, -1, regions.shape[2], regions.shape[3])
    return torch.cat([regions.float().contiguous(), repeated], 1)


def split_output(output: Tensor) -> Logits:
    glaucoma = output[:, 3, 0, 0] if output.shape[1] > 3 else torch.full_like(output[:, 0, 0, 0], torch.nan)
    return Logits(output[:, :3], glaucoma, output[:, 4, 0, 0] if output.shape[1] > 4 else None)


def mirror_output(output: Tensor) -> Tensor:
    """What the output says of the mirror image, which is an eye of the other side."""
    mirrored = output.flip(-1)
    mirrored[:, 4:] *= -1
    return mirrored
