"""Training patches of B-scans, and the variety of eyes and scanners.

A patch is `image` (1, rows, columns) in 0..1 and `label` (3, columns): ILM, RPE and BM rows, NaN where unlabelled
and infinite where there is no retina; `fluid` (rows, columns) is the mask of synthetic fluid. MONAI's spatial
transforms cannot move such lines with the image.
"""

import numpy as np
import torch
import torch.nn.functional as F
from monai.transforms import RandomizableTransform, Transform
from scipy import ndimage

from eyebundles.core.case import Case
from eyebundles.core.noise import normal_noise, quick
from eyebundles.core.tensors import check_unmoved, to_bytes
from eyebundles.oct.inference.grid import Grid, lines_on_grid, resample_lines


class LabelToNetworkGridd(Transform):
    """Keeps, for the cache, `image` in 8 bits, and `label` as (B-scans, 3, columns) on the network's grid."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid

    def __call__(self, data: Case) -> Case:
        size = self.grid.size_for(data["input"].layout)
        check_unmoved(data["image"], (1, len(data["input"].voxels), *size))
        absent = resample_lines(data["no_retina"][:, None].astype(np.float32), size[1]) > 0.5
        lines = lines_on_grid(data["label"], data["input"].layout, size)
        return {"image": to_bytes(data["image"])[0], "label": np.where(absent, np.inf, lines)}


class RandPatchd(RandomizableTransform):
    """A patch of one B-scan: flipped, stretched, tilted and bent, usually on the retina and sometimes off it."""

    def __init__(self, rows: int, columns: int) -> None:
        super().__init__()
        self.rows = rows
        self.columns = columns

    def __call__(self, data: Case) -> Case:
        random = self.R
        index = random.randint(len(data["image"]))
        bscan, lines = data["image"][index].float().div_(255), data["label"][index]
        depth, width = bscan.shape

        across = np.linspace(-1, 1, self.columns)
        half_span = min(self.columns * 2 ** random.uniform(-0.8, 0.6), width - 1) / 2
        middle = np.clip(random.uniform(0.1, 0.9) * width, half_span, width - 1 - half_span)  # often at an edge
        x = middle + random.choice([-1, 1]) * half_span * across
        lines = np.stack([np.interp(x, np.arange(width), line) for line in lines])

        stretch = 2 ** random.normal(0, 0.11)
        bend = random.normal(0, 14) * across + random.normal(0, 8) * (across**2 - 0.3)
        drawn = (lines - bend)[np.isfinite(lines)]
        if drawn.size and random.random() < 0.88:
            centre = (drawn.min() + drawn.max()) / 2 + random.normal(0, 0.11 * self.rows)
        else:
            centre = random.uniform(0, depth)
        top = centre + bend - self.rows / stretch / 2
        grid = np.empty((self.rows, self.columns, 2), np.float32)
        grid[..., 0] = (2 * x + 1) / width - 1
        grid[..., 1] = (2 * top + 1) / depth - 1 + np.arange(self.rows)[:, None] * (2 / stretch / depth)
        image = F.grid_sample(bscan[None, None], torch.from_numpy(grid)[None], align_corners=False)[0]
        label = ((lines - top) * stretch).astype(np.float32)
        return {"image": image.numpy(), "label": label, "fluid": np.zeros(grid.shape[:2], np.float32)}


class RandScannerd(RandomizableTransform):
    """Another scan's contrast, sharpness, shadows and speckle, and stretches of A-scans without signal."""

    def __call__(self, data: Case) -> Case:
        self.randomize(None)
        if not self._do_transform:
            return data
        image, label, random = data["image"][0], data["label"].copy(), self.R
        columns = image.shape[1]
        if random.random() < 0.4:
            image = ndimage.gaussian_filter(image, random.uniform(0.2, [1.5, 0.9]))
        image = np.clip(image, 0, None) ** np.exp(random.normal(-0.1, 0.28))
        image = image * np.exp(random.normal(0, 0.15) + random.normal(0, 0.2) * np.linspace(-1, 1, columns))
        for _ in range(random.poisson(0.7)):
            distance = (np.arange(columns) - random.uniform(0, columns)) / random.uniform(0.7, 6)
            image = image * (1 - random.uniform(0.2, 0.6) * np.exp(-(distance**2)))
        fluid = data["fluid"].copy()
        if random.random() < 0.1:
            start = random.randint(-columns // 3, columns)
            gap = slice(max(0, start), max(0, start + random.randint(12, columns)))
            image[:, gap], label[:, gap], fluid[:, gap] = random.choice([0, random.uniform(0, 0.9)]), np.inf, 0
        if (kind := random.random()) < 0.3:
            image = self._in_decibels(image)
        elif kind < 0.6:
            noise = ndimage.gaussian_filter1d(normal_noise(random, image.shape), random.uniform(0.2, 1), axis=0)
            floor = random.uniform(0, 0.2)
            image = floor + image * (1 - floor) + noise * random.uniform(0, 0.16) * (0.6 + 0.6 * image)
        return {"image": image.clip(0, 1).astype(np.float32)[None], "label": label, "fluid": fluid}

    def _in_decibels(self, image: np.ndarray) -> np.ndarray:
        """A Spectralis shows the fourth root of averaged frames; most devices show the logarithm of a single one."""
        random, looks = self.R, 2 ** self.R.uniform(0.3, 3)
        noise_floor = 10 ** random.uniform(-3, -1.4)
        speckle = quick(random).gamma(looks, 1 / looks, image.shape)
        speckle = ndimage.gaussian_filter1d(speckle, random.uniform(0.2, 0.7), 0)
        level = np.log(((0.12 + image) ** 4 + noise_floor) * speckle + 1e-9)
        black = np.log(0.12**4 + noise_floor) + random.uniform(-1.2, 0.6)
        return (level - black) / (random.uniform(0.3, 1) - black)
