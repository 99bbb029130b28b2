"""The steps of the glaucoma pipeline, as MONAI transforms of a case."""

from dataclasses import replace

import torch
from monai.transforms import Transform

from eyebundles.case import Case
from eyebundles.errors import InputError, reading
from eyebundles.fundus.field import darken_margins, find_field
from eyebundles.fundus.masks import draw_mask, on_photograph
from eyebundles.fundus.measures import BACKGROUND, CUP, vertical_cdr, vertical_diameter_px
from eyebundles.fundus.reading import read_mask, read_photograph


class LoadFundusd(Transform):
    """`image` becomes the 8-bit (3, rows, columns) field of view; `frame` places it in the photograph."""

    def __init__(self, working_side_px: int) -> None:
        self.working_side_px = working_side_px

    def __call__(self, data: Case) -> Case:
        with reading(data["image"]):
            pixels, frame = read_photograph(data["image"], self.working_side_px)
            pixels = darken_margins(pixels)
            rows, columns = find_field(pixels)
        image = torch.from_numpy(pixels[rows, columns].copy()).permute(2, 0, 1)
        return {**data, "image": image, "frame": replace(frame, top=rows.start, left=columns.start)}


class LoadDiscLabeld(Transform):
    """Reads the list's `mask` or `disc` file, if any, into `label`. `has_cup` is False for a disc alone."""

    def __call__(self, data: Case) -> Case:
        if (path := data.get("mask", data.get("disc"))) is None:
            return {**data, "has_cup": False}
        has_cup = "mask" in data
        return {**data, "label": read_mask(path, data["frame"].shape, disc_only=not has_cup), "has_cup": has_cup}


class DrawMaskd(Transform):
    """`pred` becomes the mask on the photograph's grid; the inferer's output moves to `close_up`."""

    def __call__(self, data: Case) -> Case:
        if (close_up := data["pred"]) is None:
            raise InputError("no optic disc found")
        return {**data, "close_up": close_up, "pred": draw_mask(close_up.logits, close_up.square, data["frame"])}


class MeasureDiscd(Transform):
    """Fills `result` from the mask."""

    def __call__(self, data: Case) -> Case:
        in_photograph, _ = on_photograph(data["close_up"].square, data["frame"]).overlap(*data["frame"].shape)
        mask = data["pred"][in_photograph]
        if (cdr := vertical_cdr(mask)) is None:
            raise InputError("no optic disc found")
        result = {
            "glaucoma_probability": data["close_up"].glaucoma_probability,
            "vertical_cdr": cdr,
            "disc_height_px": vertical_diameter_px(mask != BACKGROUND),
            "cup_height_px": vertical_diameter_px(mask == CUP),
        }
        return {**data, "result": result}
