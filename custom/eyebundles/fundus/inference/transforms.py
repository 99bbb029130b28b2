"""The steps of the glaucoma pipeline, as MONAI transforms of a case."""

from dataclasses import replace

import numpy as np
import torch

from eyebundles.core.case import Case
from eyebundles.core.errors import InputError
from eyebundles.core.pipeline import Reader, Step
from eyebundles.core.tensors import is_moved, to_bytes, way_back
from eyebundles.fundus.inference.looks import as_loaded, as_logits, look_of
from eyebundles.fundus.inference.masks import draw_mask
from eyebundles.fundus.io.masks import checked_mask
from eyebundles.fundus.io.reading import read_photograph
from eyebundles.fundus.measures.eye import measure_look
from eyebundles.fundus.measures.review import CUT_OFF, MAX_CUT_SHARE, DiscSigns
from eyebundles.fundus.types import CloseUp


class LoadFundusd(Reader):
    """Reads the Photograph into `input`. `image` becomes its field of view, (3, rows, columns) in 0..1.

    `image` is a path, a PIL image, an array, or what MONAI's `LoadImaged` made of a path.
    """

    def __init__(self, working_side_px: int) -> None:
        self.working_side_px = working_side_px

    def __call__(self, data: Case) -> Case:
        photograph = read_photograph(data["image"], self.working_side_px)
        return {**data, "input": photograph, "image": self.as_image(photograph.pixels)}


class DrawMaskd(Step):
    """From `pred`, the `mask` on the photograph's own grid, (1, rows, columns). `outline` is the Look behind it.

    `pred` holds the logits of background, rim and cup around the disc, or their probabilities, or labels.
    """

    reads = "pred"

    def apply(self, data: Case) -> Case:
        if (look := look_of(data["pred"])) is None:
            raise InputError("no optic disc found", code="no_disc")
        if not look.segments:
            return {"outline": look, "mask": None}
        if (
            is_moved(image := data["image"], data["input"].pixels.shape)
            and isinstance(look, CloseUp)
            and DiscSigns.of(to_bytes(image).cpu(), look).cut_share > MAX_CUT_SHARE
        ):
            look = replace(look, findings=(*look.findings, CUT_OFF))  # the review sees the photograph before any crop
        look, logits = as_loaded(look, as_logits(data["pred"]), way_back(image))
        return {"outline": look, "mask": torch.from_numpy(draw_mask(logits, look.square, data["input"].frame))[None]}


class MeasureDiscd(Step):
    """From `mask`, the `result`: the measures, the side, the probability, and the findings."""

    reads = "mask"

    def apply(self, data: Case) -> Case:
        mask, photograph = data["mask"], data["input"]
        if mask is not None:
            mask = np.asarray(mask).squeeze()
            if type(data["mask"]) is not torch.Tensor or mask.dtype != np.uint8:  # a stock transform has made it
                mask = checked_mask(mask, photograph.frame.shape)
        return {"result": measure_look(photograph, mask, data["outline"], data.get("side"))}
