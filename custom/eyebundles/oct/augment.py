"""Training patches of B-scans, and the variety of eyes and scanners.

A patch is `image` (1, rows, columns) in 0..1 and `label` (3, columns): ILM, RPE and BM rows, NaN where unlabelled
and infinite where there is no retina. MONAI's spatial transforms cannot move such lines with the image.
"""

import numpy as np
import torch
import torch.nn.functional as F
from monai.transforms import RandomizableTransform, Transform
from scipy import ndimage

from eyebundles.case import Case
from eyebundles.oct.grid import lines_on_grid


class LabelToNetworkGridd(Transform):
    """Keeps only `image` and `label`, the latter as (B-scans, 3, columns) on the network's grid."""

    def __call__(self, data: Case) -> Case:
        return {"image": data["image"], "label": lines_on_grid(data["label"], data["layout"], data["image"].shape[1:])}


class RandPatchd(RandomizableTransform):
    """A patch of one B-scan: flipped, stretched, tilted and bent, usually on the retina and sometimes off it."""

    def __init__(self, rows: int, columns: int) -> None:
        super().__init__()
        self.rows = rows
        self.columns = columns

    def __call__(self, data: Case) -> Case:
        random = self.R
        index = random.randint(len(data["image"]))
        bscan, lines = data["image"][index] / 255, data["label"][index]
        depth, width = bscan.shape

        across = np.linspace(-1, 1, self.columns)
        half_span = min(self.columns * 2 ** random.uniform(-0.8, 0.6), width - 1) / 2
        x = random.uniform(half_span, width - 1 - half_span) + random.choice([-1, 1]) * half_span * across
        lines = np.stack([np.interp(x, np.arange(width), line) for line in lines])

        stretch = 2 ** random.normal(0, 0.11)
        bend = random.normal(0, 14) * across + random.normal(0, 8) * (across**2 - 0.3)
        if np.isfinite(lines).any() and random.random() < 0.88:
            centre = (np.nanmin(lines - bend) + np.nanmax(lines - bend)) / 2 + random.normal(0, 0.11 * self.rows)
        else:
            centre = random.uniform(0, depth)
        top = centre + bend - self.rows / stretch / 2
        y = top + np.arange(self.rows)[:, None] / stretch

        grid = np.stack(np.broadcast_arrays((2 * x + 1) / width - 1, (2 * y + 1) / depth - 1), -1)
        image = F.grid_sample(bscan[None, None], torch.from_numpy(grid).float()[None], align_corners=False)[0]
        return {"image": image.numpy(), "label": ((lines - top) * stretch).astype(np.float32)}


class RandDrusend(RandomizableTransform):
    """Lifts the RPE and the outer retina off BM in domes, up to confluent ones, whose lines are exact."""

    def __call__(self, data: Case) -> Case:
        self.randomize(None)
        ilm, rpe, bm = data["label"]
        if not self._do_transform or not np.isfinite(rpe + bm).all():
            return data
        image, random = data["image"][0], self.R
        rows, columns = np.arange(len(image), dtype=np.float32)[:, None], np.arange(len(bm))
        lift = np.zeros(len(bm), np.float32)
        for _ in range(random.randint(1, 5)):
            radius = 2.5 * 2 ** random.uniform(0, 4.7)
            dome = np.clip(1 - ((columns - random.uniform(0, len(bm))) / radius) ** 2, 0, None)
            lift = np.maximum(lift, min(radius**0.7 * random.uniform(0.7, 3.2), 55) * dome ** random.uniform(0.7, 1.8))

        # The lift fades towards the inner retina, which only follows the tall and wide domes.
        inner_lift = ndimage.gaussian_filter1d(lift, 8) * np.clip(lift.max() / 55, 0.1, 0.8)
        seam = np.minimum(rpe + 3, bm)
        fade = np.clip((rpe - lift - 8 - rows) / 45, 0, 1)
        source = np.where(rows < seam, rows + lift + (inner_lift - lift) * fade, rows)
        lifted = ndimage.map_coordinates(image, np.broadcast_arrays(source, columns), order=1, mode="nearest")

        band = ndimage.map_coordinates(image, [rpe, columns], order=1, mode="nearest")
        texture = ndimage.gaussian_filter(random.normal(0, random.uniform(0.1, 0.4), image.shape), 0.7)
        content = ndimage.gaussian_filter1d(band, 4) * random.uniform(0.25, 0.75) * (1 + texture)
        inside = (
            np.clip((rows - seam + lift + 1) / 3, 0, 1) * np.clip(seam - rows - 0.5, 0, 1) * np.clip(lift / 3, 0, 1)
        )
        shade = 1 - random.uniform(0, 0.45) * np.clip(lift / 12, 0, 1) * np.clip(rows - seam + 3, 0, 1)
        image = (lifted * (1 - inside) + content * inside) * shade

        new_ilm, new_rpe = ilm - inner_lift, rpe - lift
        new_ilm[new_rpe - new_ilm < 53] = np.nan  # still within the fade, so not known exactly
        return {"image": image[None].astype(np.float32), "label": np.stack([new_ilm, new_rpe, bm]).astype(np.float32)}


class RandScannerd(RandomizableTransform):
    """Another scan's contrast, sharpness, shadows and speckle, and stretches of A-scans without signal."""

    def __call__(self, data: Case) -> Case:
        self.randomize(None)
        if not self._do_transform:
            return data
        image, label, random = data["image"][0], data["label"].copy(), self.R
        rows, columns = image.shape
        if random.random() < 0.25:
            image = ndimage.gaussian_filter(image, random.uniform(0.2, [1.3, 0.9]))
        image = np.clip(image, 0, None) ** np.exp(random.normal(0, 0.28))
        image = image * np.exp(random.normal(0, 0.15) + random.normal(0, 0.2) * np.linspace(-1, 1, columns))
        for _ in range(random.poisson(0.7)):
            distance = (np.arange(columns) - random.uniform(0, columns)) / random.uniform(0.7, 6)
            image = image * (1 - random.uniform(0.2, 0.6) * np.exp(-(distance**2)))
        if random.random() < 0.12:
            start = random.randint(-columns // 3, columns)
            gap = slice(max(0, start), max(0, start + random.randint(12, columns)))
            image[:, gap], label[:, gap] = random.choice([0, random.uniform(0, 0.9)]), np.inf
        if random.random() < 0.6:
            noise = ndimage.gaussian_filter1d(random.standard_normal((rows, columns)), random.uniform(0.2, 1), axis=0)
            floor = random.uniform(0, 0.2)
            image = floor + image * (1 - floor) + noise * random.uniform(0, 0.2) * (0.6 + 0.6 * image)
        return {"image": image.clip(0, 1).astype(np.float32)[None], "label": label}
