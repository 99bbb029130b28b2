"""Simulating the variety of fundus cameras."""

import io

import numpy as np
import torch
import torch.nn.functional as F
from monai.transforms import RandomizableTransform
from PIL import Image
from torch import Tensor

from eyebundles.case import Case


def _resized(image: Tensor, side: int) -> Tensor:
    return F.interpolate(image[None], (side, side), mode="bilinear", antialias=side < image.shape[-1])[0]


def _fill_margin(image: Tensor, lit: Tensor) -> Tensor:
    """Continue the retina's colour into black margins, which would otherwise tell the training sets apart."""
    inner = 1 - F.max_pool2d((~lit)[None].float(), 5, 1, 2)
    weighted = torch.cat([image * inner, inner])
    coarse, middle, fine = (_resized(_resized(weighted, knots), len(lit)) * knots**3 for knots in (1, 6, 24))
    spread = coarse + middle + fine
    return torch.lerp(spread[:3] / spread[3].clamp(min=1e-6), image, inner)


class RandCamerad(RandomizableTransform):
    """Another camera's colours, light, contrast, exposure, field stop, sharpness, noise and JPEG compression."""

    def __call__(self, data: Case) -> Case:
        self.randomize(None)
        if not self._do_transform:
            return data
        image, lit = data["image"], data["image"].sum(0) > 0.06
        if lit.any() and not lit.all() and self.R.random() < 0.6:
            image, lit = _fill_margin(image, lit), torch.ones_like(lit)
        if self.R.random() < 0.15:
            lit &= self._field_stop(len(lit))
        image = self._expose(self._light(self._colour(image))) * lit
        return {**data, "image": self._record(image)}

    def _normal(self, spread: float, *shape: int) -> Tensor:
        return torch.from_numpy(self.R.normal(0, spread, shape)).float()

    def _colour(self, image: Tensor) -> Tensor:
        image = image.clamp(min=1e-4) ** (self._normal(0.25, 1) + self._normal(0.15, 3, 1, 1)).exp()
        if self.R.random() < 0.5:  # other colour filters
            mixing = torch.eye(3) + self._normal(0.1, 3, 3).clamp(min=-0.08)
            image = torch.einsum("ij,jrc->irc", mixing, image)
        return torch.lerp(image.mean(0), image, self.R.uniform(0.6, 1.25)).clamp(min=0)

    def _light(self, image: Tensor) -> Tensor:
        side, knots = image.shape[-1], self.R.randint(2, 5)
        image = image * _resized(
            (self._normal(0.14, 1, knots, knots) + self._normal(0.04, 3, knots, knots)).exp(), side
        )
        if self.R.random() < 0.5:  # below 1 the glow of a cataract, above it a camera's contrast enhancement
            surround = _resized(_resized(image, self.R.randint(5, 20)), side)
            image = torch.lerp(surround, image, 2 ** self.R.uniform(-0.9, 0.9))
        return image.clamp(min=0)

    def _expose(self, image: Tensor) -> Tensor:
        """Red may burn out, as it often does; green may hardly, or it would hide what the label shows."""
        image = image * (self._normal(0.25, 1) + self._normal(0.13, 3, 1, 1)).exp()
        return image / (image.amax((1, 2)) / torch.tensor([1.7, 1.1, 1.1])).max().clamp(min=1)

    def _field_stop(self, side: int) -> Tensor:
        """The inside of a straight edge that passes near the view's border."""
        angle, steps = self.R.uniform(0, 2 * np.pi), torch.linspace(-1, 1, side)
        return np.sin(angle) * steps[:, None] + np.cos(angle) * steps < self.R.uniform(0.6, 1.1)

    def _record(self, image: Tensor) -> Tensor:
        side = image.shape[-1]
        if self.R.random() < 0.4:
            soft = _resized(_resized(image, round(side * self.R.uniform(0.3, 0.7))), side)
            image = torch.lerp(soft, image, self.R.choice([0, 0.4, 1.7, 2.3]))
        if self.R.random() < 0.25:
            image = image + self._normal(self.R.uniform(0, 0.04) * float(image.mean()), *image.shape)
        picture = Image.fromarray((image.clamp(0, 1) * 255).round().byte().permute(1, 2, 0).numpy())
        if self.R.random() < 0.25:
            stream, stored = io.BytesIO(), round(side * self.R.uniform(0.6, 1.3))
            picture.resize((stored, stored)).save(stream, "JPEG", quality=self.R.randint(40, 95))
            picture = Image.open(stream).resize(picture.size)
        return torch.from_numpy(np.array(picture)).permute(2, 0, 1) / 255
