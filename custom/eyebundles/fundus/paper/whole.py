"""The paper's one look, at the whole photograph with its visible retina at a fixed width."""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from monai.inferers import Inferer
from monai.transforms import RandomizableTransform, Transform
from torch import Tensor, nn

from eyebundles.core.case import Case
from eyebundles.core.errors import InputError
from eyebundles.core.runtime import device_of, run_network, to_device
from eyebundles.fundus.inference.inferer import CloseUp, Look, close_up_of, sighting_of
from eyebundles.fundus.inference.masks import most_likely_mask
from eyebundles.fundus.inference.views import Square, cut_view
from eyebundles.fundus.networks.output import split_output


def whole_view(field: Tensor, retina_px: int) -> Tensor:
    """The 8-bit field of view, `retina_px` wide, in 0..1 and padded to a square."""
    square = Square.holding(field)
    return cut_view(field, square, round(retina_px * square.side / field.shape[-1]))


class WholeInferer(Inferer):
    """Takes 8-bit (3, rows, columns) fields of view of any sizes, and gives a Look at the whole of each."""

    def __init__(self, retina_px: int, precision: str = "auto") -> None:
        self.retina_px = retina_px
        self.precision = precision

    def __call__(self, inputs: Sequence[Tensor], network: nn.Module) -> list[Any]:  # type: ignore[override]
        views = (whole_view(to_device(image, device_of(network)), self.retina_px)[None] for image in inputs)
        outputs = (run_network(network, view, self.precision) for view in views)
        return [self.prediction(image, output.cpu()) for image, output in zip(inputs, outputs, strict=True)]

    def prediction(self, image: Tensor, output: Tensor) -> Any:
        regions, glaucoma, _ = split_output(output)
        return Look(Square.holding(image), regions[0].contiguous(), glaucoma.item())


class WholeCloseUpInferer(WholeInferer):
    """Gives the part of each Look around its disc, to be measured and reviewed like the shipped network's."""

    view_px, disc_diameters = 192, 2.5

    def prediction(self, image: Tensor, output: Tensor) -> CloseUp | None:
        look: Look = super().prediction(image, output)
        if look.logits[0, 0, 0].isnan():
            raise InputError("a network that does not segment can only be evaluated")
        if (sighting := sighting_of(1 - look.logits.softmax(0)[0].numpy(), look.square)) is None:
            return None
        square = Square.around(*sighting.disc[:2], sighting.disc.diameter * self.disc_diameters)
        steps = (torch.arange(self.view_px) + 0.5) * square.side / self.view_px
        points = torch.cartesian_prod(steps + square.top - look.square.top, steps + square.left - look.square.left)
        grid = (2 * points.flip(-1) / look.square.side - 1).view(1, self.view_px, self.view_px, 2)
        logits = F.grid_sample(look.logits[None], grid, padding_mode="border", align_corners=False)[0]
        return close_up_of(Look(square, logits, look.glaucoma_logit), sighting, sighting.disc)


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
        image = to_device(data["image"], self.device)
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


class MostLikelyMaskd(Transform):
    """The paper's scoring: each pixel's likeliest class with no post-processing, and the head's own probability."""

    def __call__(self, data: Case) -> Case:
        look: Look = data["pred"]
        result = {} if math.isnan(look.glaucoma_logit) else {"glaucoma_probability": look.head_probability}
        mask = None if look.logits[0, 0, 0].isnan() else most_likely_mask(look.logits, look.square, data["frame"])
        return {**data, "look": look, "pred": mask, "result": result}
