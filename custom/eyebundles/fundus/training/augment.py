"""Training views of a photograph."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from monai.networks import eval_mode
from monai.transforms import RandomizableTransform
from torch import Tensor, nn

from eyebundles.core.case import Case
from eyebundles.core.runtime import beside, device_of, to_device
from eyebundles.fundus.inference.inferer import TwoLookInferer
from eyebundles.fundus.inference.views import Circle, Square, cut_view
from eyebundles.fundus.measures.side import side_by_position


class RandLookd(RandomizableTransform):
    """Cuts one of the inferer's two looks: misplaced, mis-sized, turned and mirrored, and at times with another cup.

    The diagnosis and the side are learnt from close-ups only. Where a photograph has no mask, the network in
    training finds the disc itself, so this transform must run in the training process. It works on the network's
    device. MONAI's spatial transforms can neither warp the cup nor change the side with a flip.
    """

    MARGIN = 1.25  # room to turn in

    def __init__(
        self,
        inferer: TwoLookInferer,
        network: nn.Module,
        whole_share: float,
        warp_share: float,
        *,
        rehearsed: bool = False,
    ) -> None:
        super().__init__()
        self.inferer = inferer
        self.network = network
        self.whole_share = whole_share
        self.warp_share = warp_share
        self.rehearsed = rehearsed  # a photograph without a mask gets one in the loss, so its whole view is of use

    def __call__(self, data: Case) -> Case:
        device = device_of(self.network)
        image, has_disc, random = data["image"], "label" in data, self.R
        disc = data["disc_circle"] if has_disc else self._locate(image)
        glaucoma = right_eye = math.nan
        steps = (torch.arange(self.inferer.view_px, device=device) + 0.5) / self.inferer.view_px - 0.5
        turn = self._turn()
        down, across = beside(steps, turn.T)[:, :, None] * steps
        points = (down[:, :, None] + across[:, None]).permute(1, 2, 0)
        if disc is None or ((has_disc or self.rehearsed) and random.random() < self.whole_share):
            side = max(image.shape[1:]) * 2 ** random.triangular(-1.3, 0, 0.4)
            slack = np.maximum(np.array(image.shape[1:]) - side, 0.15 * side)
            centre = np.array(image.shape[1:]) / 2 + slack * random.uniform(-0.5, 0.5, 2)
        else:
            side = disc.diameter * self.inferer.disc_diameters * 2 ** random.normal(0, 0.14)
            offset = disc.diameter * random.normal(0, 0.06, 2)
            centre, glaucoma = np.array(disc[:2]) - offset, data.get("glaucoma", math.nan)
            if (eye := data.get("side") or side_by_position(disc, image.shape[1:])) is not None:
                right_eye = (eye == "right") == (turn[1, 1] > 0)
            if data["has_cup"] and random.random() < self.warp_share:
                shrink = random.uniform(-0.35, 0.55)
                points = self._warp_cup(points, offset / side, 0.55 * disc.diameter / side, shrink)
                if (shrink > 0) == (glaucoma == 1):  # the new cup speaks against the diagnosis
                    glaucoma = math.nan
        square = Square.around(centre[0], centre[1], side * self.MARGIN)
        grid = torch.stack([points[..., 1], points[..., 0]], -1)[None] * (2 / self.MARGIN)

        def view(pixels: Tensor) -> Tensor:
            patch = cut_view(to_device(pixels, device), square, round(1.5 * len(steps)))
            return F.grid_sample(patch[None], grid, align_corners=False)[0]

        return {
            "image": view(image),
            "label": view(data["label"]) if has_disc else steps.new_zeros(2, len(steps), len(steps)),
            "has_disc": has_disc,
            "has_cup": data["has_cup"],
            "glaucoma": np.float32(glaucoma),
            "right_eye": np.float32(right_eye),
        }

    def _turn(self) -> np.ndarray:
        """A rotation, stretch and flips, as a matrix on (row, column)."""
        angle = self.R.triangular(-0.5, 0, 0.5)
        flips = np.where(self.R.random(2) < (0.2, 0.5), -1, 1)
        rotation = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
        return rotation * flips * np.exp(self.R.normal(0, 0.04, 2))

    def _warp_cup(self, points: Tensor, centre: np.ndarray, radius: float, shrink: float) -> Tensor:
        """Resize and shift the cup inside an unchanged disc, so that it must be seen and cannot be guessed."""
        outward = points - beside(points, centre)
        pull = (1 - outward.square().sum(-1, keepdim=True) / radius**2).clamp(min=0).square()
        return points + pull * (shrink * outward + beside(points, self.R.normal(0, 0.05 * radius, 2)))

    def _locate(self, image: Tensor) -> Circle | None:
        with eval_mode(self.network):
            (sighting,) = self.inferer.locate([image], self.network)
        return sighting.disc if sighting is not None and sighting.certainty > 0.9 else None
