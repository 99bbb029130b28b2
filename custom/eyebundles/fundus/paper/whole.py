"""The paper's one look, at the whole photograph with its visible retina at a fixed width."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from monai.transforms import RandomizableTransform
from torch import Tensor, nn

from eyebundles.core.case import Case
from eyebundles.core.pipeline import Step
from eyebundles.core.runtime import device_of, to_device
from eyebundles.core.tensors import to_bytes
from eyebundles.fundus.inference.inferer import LookInferer
from eyebundles.fundus.inference.looks import as_pred, close_up_of, look_of, resampled, sighting_of
from eyebundles.fundus.inference.masks import most_likely_mask
from eyebundles.fundus.inference.views import Square, cut_view
from eyebundles.fundus.networks.output import split_output
from eyebundles.fundus.types import GlaucomaPrediction, Look


def whole_view(field: Tensor, retina_px: int) -> Tensor:
    """The 8-bit field of view, `retina_px` wide, in 0..1 and padded to a square."""
    square = Square.holding(field)
    return cut_view(field, square, round(retina_px * square.side / field.shape[-1]))


@dataclass
class WholeInferer(LookInferer):
    """Takes (3, rows, columns) fields of view in 0..1. Each `pred` is the logits of the whole, with its Look."""

    retina_px: int

    def __call__(self, inputs: Sequence[Tensor], network: nn.Module) -> list[Tensor]:  # type: ignore[override]
        images = (to_device(to_bytes(image), device_of(network)) for image in inputs)
        return [self.pred(whole_view(image, self.retina_px)[None], Square.holding(image), network) for image in images]

    def pred(self, view: Tensor, square: Square, network: nn.Module) -> Tensor:
        output, findings = self.outputs(view, network)
        regions, glaucoma, _ = split_output(output)
        look = Look(square, regions[0].contiguous(), glaucoma.item(), findings=findings)
        return as_pred(self.kept(look))

    def kept(self, look: Look) -> Look | None:
        return look


class WholeCloseUpInferer(WholeInferer):
    """Keeps the part of each Look around its disc, to be measured and reviewed like the shipped network's."""

    view_px, disc_diameters = 192, 2.5

    def kept(self, look: Look) -> Look | None:
        if not look.segments:
            return look
        if (sighting := sighting_of(1 - look.logits.softmax(0)[0].numpy(), look.square)) is None:
            return None
        square = Square.around(*sighting.disc[:2], sighting.disc.diameter * self.disc_diameters)
        logits = resampled(look.logits, look.square, square, self.view_px)
        return close_up_of(replace(look, square=square, logits=logits), sighting, sighting.disc)


class RandWholeViewd(RandomizableTransform):
    """The paper's augmentation of the whole view: scaled by 2^U(-`octaves`, `octaves`), turned within ±`degrees`.

    It works on `device`. MONAI's `RandAffined` draws a scale for each axis, and not on a logarithmic scale.
    """

    def __init__(
        self, retina_px: int, octaves: float = 0.25, degrees: float = 45, device: torch.device | str = "cpu"
    ) -> None:
        super().__init__()
        self.retina_px = retina_px
        self.octaves = octaves
        self.degrees = degrees
        self.device = device

    def __call__(self, data: Case) -> Case:
        image = to_device(to_bytes(data["image"]), self.device)
        label = to_device(data["label"], self.device) if "label" in data else torch.zeros_like(image[:2])
        view = torch.cat([whole_view(pixels, self.retina_px) for pixels in (image, label)])[None]
        zoom = 2 ** self.R.uniform(-self.octaves, self.octaves)
        angle = math.radians(self.R.uniform(-self.degrees, self.degrees))
        matrix = torch.tensor([[[math.cos(angle), -math.sin(angle), 0], [math.sin(angle), math.cos(angle), 0]]]) / zoom
        grid = F.affine_grid(to_device(matrix, self.device), list(view.shape), align_corners=False)
        view = F.grid_sample(view, grid, align_corners=False)[0]
        return {
            "image": view[:3],
            "label": view[3:],
            "has_disc": "label" in data,
            "has_cup": data.get("has_cup", False),
            "glaucoma": torch.tensor(float(data.get("glaucoma", math.nan))),
        }


class MostLikelyMaskd(Step):
    """The paper's scoring: each pixel's likeliest class with no post-processing, and the head's own probability."""

    reads = "pred"

    def apply(self, data: Case) -> Case:
        look = look_of(data["pred"])
        assert look is not None
        mask = most_likely_mask(look.logits, look.square, data["input"].frame) if look.segments else None
        probability = None if math.isnan(look.glaucoma_logit) else look.head_probability
        return {"result": GlaucomaPrediction(glaucoma_probability=probability, mask=mask, look=look)}
