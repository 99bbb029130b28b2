"""The label of a photograph."""

from collections.abc import Sequence

import numpy as np
import torch
from monai.transforms import Transform
from PIL import Image

from eyebundles.core.case import Case
from eyebundles.core.tensors import check_unmoved, to_bytes
from eyebundles.fundus.inference.views import Circle
from eyebundles.fundus.io.masks import read_label
from eyebundles.fundus.measures.disc import CUP, RIM
from eyebundles.fundus.types import Photograph


class LoadDiscLabeld(Transform):
    """Reads the list's `mask`, or its `disc` and `cup`, into `label`. `has_cup` is False where no cup is drawn."""

    def __call__(self, data: Case) -> Case:
        if not data.keys() & {"mask", "disc", "cup"}:
            return {**data, "has_cup": False}
        label = read_label(data, data["input"].frame.shape)
        return {**data, "label": label, "has_cup": "cup" in data or bool(label.max() == CUP)}


def on_working_grid(layers: Sequence[np.ndarray], photograph: Photograph) -> torch.Tensor:
    """8-bit arrays of the photograph's size, as channels on the grid of the working image."""
    frame, (_, height, width) = photograph.frame, photograph.pixels.shape
    reduced = np.stack([np.asarray(Image.fromarray(layer).reduce(frame.scale)) for layer in layers])
    return torch.from_numpy(reduced[:, frame.top : frame.top + height, frame.left : frame.left + width].copy())


def region_shares(case: Case) -> torch.Tensor:
    """The 8-bit share of disc and of cup in each pixel of the working image."""
    return on_working_grid([(case["label"] >= lowest) * np.uint8(255) for lowest in (RIM, CUP)], case["input"])


def cached(case: Case) -> Case:
    """What is worth keeping between epochs: one image, in 8 bits."""
    check_unmoved(case["image"], case["input"].pixels.shape)
    return {name: value for name, value in case.items() if name != "input"} | {"image": to_bytes(case["image"])}


class LabelToWorkingGridd(Transform):
    """The case is `cached`. `label` becomes its `region_shares`, and `disc_circle` locates the disc in them."""

    def __call__(self, data: Case) -> Case:
        if "label" not in data:
            return cached(data)
        label = region_shares(data)
        return cached(data) | {"label": label, "disc_circle": Circle.of(label[0].numpy() > 127)}
