"""Simulating the variety of fundus cameras."""

import io
import math

import numpy as np
import torch
import torch.nn.functional as F
from monai.transforms import RandomizableTransform
from PIL import Image
from torch import Tensor

from eyebundles.core.case import Case
from eyebundles.core.noise import normal_noise
from eyebundles.core.runtime import beside, to_device


def _resized(image: Tensor, side: int) -> Tensor:
    return F.interpolate(image[None], (side, side), mode="bilinear", antialias=side < image.shape[-1])[0]


def _fill_margin(image: Tensor, lit: Tensor) -> Tensor:
    """Continue the retina's colour into black margins, which would otherwise tell the training sets apart."""
    inner = (F.conv2d((~lit)[None].float(), image.new_ones(1, 1, 5, 5), padding=2) < 0.5).float()  # eroded
    weighted = torch.cat([image * inner, inner])
    middle, fine = (_resized(_resized(weighted, knots), len(lit)) * knots**3 for knots in (6, 24))
    spread = weighted.mean((1, 2), keepdim=True) + middle + fine  # CUDA cannot resize down to one pixel
    return torch.lerp(spread[:3] / spread[3].clamp(min=1e-6), image, inner)


class RandCamerad(RandomizableTransform):
    """Another camera's colours, light, contrast, exposure, field stop, sharpness, noise and JPEG compression.

    It works on the image's device; only the compression visits the host.
    """

    def __call__(self, data: Case) -> Case:
        self.randomize(None)
        if not self._do_transform:
            return data
        image, lit = data["image"], data["image"].sum(0) > 0.06
        if self.R.random() < 0.6 and not (lit.is_cpu and lit.all()):  # a GPU would have to be waited for
            image, lit = _fill_margin(image, lit), torch.ones_like(lit)
        if self.R.random() < 0.15:
            lit &= self._field_stop(image)
        image = self._expose(self._light(self._colour(image))) * lit
        return {**data, "image": self._record(image)}

    def _normal(self, image: Tensor, spread: float, *shape: int) -> Tensor:
        return beside(image, self.R.normal(0, spread, shape))

    def _colour(self, image: Tensor) -> Tensor:
        image = image.clamp(min=1e-4) ** (self._normal(image, 0.25, 1) + self._normal(image, 0.15, 3, 1, 1)).exp()
        if self.R.random() < 0.5:  # other colour filters
            mixing = torch.eye(3, device=image.device) + self._normal(image, 0.1, 3, 3).clamp(min=-0.08)
            image = torch.einsum("ij,jrc->irc", mixing, image)
        return torch.lerp(image.mean(0), image, self.R.uniform(0.6, 1.25)).clamp(min=0)

    def _light(self, image: Tensor) -> Tensor:
        side, knots = image.shape[-1], self.R.randint(2, 5)
        image = image * _resized(
            (self._normal(image, 0.14, 1, knots, knots) + self._normal(image, 0.04, 3, knots, knots)).exp(), side
        )
        if self.R.random() < 0.5:  # below 1 the glow of a cataract, above it a camera's contrast enhancement
            surround = _resized(_resized(image, self.R.randint(5, 20)), side)
            image = torch.lerp(surround, image, 2 ** self.R.uniform(-0.9, 0.9))
        return image.clamp(min=0)

    def _expose(self, image: Tensor) -> Tensor:
        """Red may burn out, as it often does; green may hardly, or it would hide what the label shows."""
        image = image * (self._normal(image, 0.25, 1) + self._normal(image, 0.13, 3, 1, 1)).exp()
        return image / (image.amax((1, 2)) / beside(image, [1.7, 1.1, 1.1])).max().clamp(min=1)

    def _field_stop(self, image: Tensor) -> Tensor:
        """The inside of a straight edge that passes near the view's border."""
        angle, steps = self.R.uniform(0, 2 * np.pi), torch.linspace(-1, 1, image.shape[-1], device=image.device)
        return math.sin(angle) * steps[:, None] + math.cos(angle) * steps < self.R.uniform(0.6, 1.1)

    def _record(self, image: Tensor) -> Tensor:
        side = image.shape[-1]
        if self.R.random() < 0.4:
            soft = _resized(_resized(image, round(side * self.R.uniform(0.3, 0.7))), side)
            image = torch.lerp(soft, image, self.R.choice([0, 0.4, 1.7, 2.3]))
        if self.R.random() < 0.25:
            image = image + beside(image, normal_noise(self.R, image.shape, self.R.uniform(0, 0.04))) * image.mean()
        levels = (image.clamp(0, 1) * 255).round()
        return (self._compress(levels.byte()) if self.R.random() < 0.25 else levels) / 255

    def _compress(self, image: Tensor) -> Tensor:
        picture = Image.fromarray(image.permute(1, 2, 0).cpu().numpy())
        stream, stored = io.BytesIO(), round(picture.width * self.R.uniform(0.6, 1.3))
        picture.resize((stored, stored)).save(stream, "JPEG", quality=self.R.randint(40, 95))
        pixels = torch.from_numpy(np.array(Image.open(stream).resize(picture.size)))
        return to_device(pixels, image.device).permute(2, 0, 1)
