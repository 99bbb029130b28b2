"""Training views of a photograph, and the variety of cameras."""

import io
import math

import numpy as np
import torch
from monai.networks import eval_mode
from monai.transforms import RandomizableTransform, Transform
from PIL import Image
from torch import nn

from eyebundles.case import Case
from eyebundles.fundus.inferer import TwoLookInferer
from eyebundles.fundus.measures import BACKGROUND, CUP
from eyebundles.fundus.views import Circle, Square, cut_view


class LabelToWorkingGridd(Transform):
    """`label` becomes the 8-bit share of disc and of cup in each pixel of `image`; `disc_circle` locates it."""

    def __call__(self, data: Case) -> Case:
        if "label" not in data:
            return data
        frame, (_, height, width) = data["frame"], data["image"].shape
        shares = [
            np.asarray(Image.fromarray(region * np.uint8(255)).reduce(frame.scale))
            for region in (data["label"] != BACKGROUND, data["label"] == CUP)
        ]
        label = np.stack(shares)[:, frame.top : frame.top + height, frame.left : frame.left + width].copy()
        return {**data, "label": torch.from_numpy(label), "disc_circle": Circle.of(label[0] > 127)}


class RandLookd(RandomizableTransform):
    """Cuts one of the inferer's two looks, misplaced and mis-sized a little, with a `margin` to rotate in.

    The diagnosis is learnt from close-ups only. Where a photograph has no mask, the network in training finds
    the disc itself, so this transform must run in the training process.
    """

    def __init__(self, inferer: TwoLookInferer, network: nn.Module, whole_share: float, margin: float = 1.2) -> None:
        super().__init__()
        self.inferer = inferer
        self.network = network
        self.whole_share = whole_share
        self.margin = margin

    def __call__(self, data: Case) -> Case:
        image, has_disc = data["image"], "label" in data
        disc = data["disc_circle"] if has_disc else self._locate(image)
        whole = disc is None or (has_disc and self.R.random() < self.whole_share)
        if whole:
            side = max(image.shape[1:]) * 2 ** self.R.triangular(-1.3, 0, 0.4)
            slack = np.maximum(np.array(image.shape[1:]) - side, 0.15 * side)
            row, column = np.array(image.shape[1:]) / 2 + slack * self.R.uniform(-0.5, 0.5, 2)
        else:
            assert disc is not None
            side = disc.diameter * self.inferer.disc_diameters * 2 ** self.R.normal(0, 0.14)
            row, column = np.array(disc[:2]) + disc.diameter * self.R.normal(0, 0.06, 2)
        square, view_px = Square.around(row, column, side * self.margin), round(self.inferer.view_px * self.margin)
        return {
            "image": cut_view(image, square, view_px),
            "label": cut_view(data["label"], square, view_px) if has_disc else torch.zeros(2, view_px, view_px),
            "has_disc": has_disc,
            "has_cup": data["has_cup"],
            "glaucoma": np.float32(math.nan if whole else data.get("glaucoma", math.nan)),
        }

    def _locate(self, image: torch.Tensor) -> Circle | None:
        with eval_mode(self.network):
            (sighting,) = self.inferer.locate([image], self.network)
        return sighting.disc if sighting is not None and sighting.certainty > 0.9 else None


class RandCamerad(RandomizableTransform):
    """Another camera's tone curves, saturation, uneven light, resolution and JPEG compression."""

    def __call__(self, data: Case) -> Case:
        self.randomize(None)
        if not self._do_transform:
            return data
        image, random = np.asarray(data["image"]), self.R
        image = image ** np.exp(random.normal(0, 0.2) + random.normal(0, 0.12, (3, 1, 1))).astype(np.float32)
        grey = image.mean(0)
        image = grey + (image - grey) * random.uniform(0.7, 1.3)
        rows, columns = np.ogrid[-1 : 1 : grey.shape[0] * 1j, -1 : 1 : grey.shape[1] * 1j]
        down, across, outward = random.normal(0, 0.13, 3)
        light = np.exp(down * rows + across * columns + outward * (rows**2 + columns**2 - 0.5))
        image = image * light * np.exp(random.normal(-0.1, 0.2) + random.normal(0, [0.08, 0.1, 0.2]))[:, None, None]
        image /= max(1, image.max() / 1.1)  # a burnt-out disc would hide what the label shows

        picture = Image.fromarray((image.clip(0, 1) * 255).round().astype(np.uint8).transpose(1, 2, 0))
        if random.random() < 0.3:
            stream, side = io.BytesIO(), round(picture.width * random.uniform(0.45, 1.3))
            picture.resize((side, side)).save(stream, "JPEG", quality=random.randint(40, 95))
            picture = Image.open(stream).resize(picture.size)
        return {**data, "image": torch.from_numpy(np.array(picture)).permute(2, 0, 1) / 255}
