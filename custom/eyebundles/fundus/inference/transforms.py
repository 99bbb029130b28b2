"""The steps of the glaucoma pipeline, as MONAI transforms of a case."""

import math
from dataclasses import replace

import torch
from monai.transforms import Transform

from eyebundles.core.case import Case
from eyebundles.core.errors import InputError, reading
from eyebundles.fundus.inference.inferer import CloseUp
from eyebundles.fundus.inference.masks import draw_mask, on_photograph
from eyebundles.fundus.io.field import darken_margins, find_field
from eyebundles.fundus.io.reading import read_photograph
from eyebundles.fundus.measures.disc import RimProfile, rim_measures, shape_measures
from eyebundles.fundus.measures.regions import bounding_box
from eyebundles.fundus.measures.side import side_in_image
from eyebundles.integrations.label.answers import is_stock_request, stock_answer


class LoadFundusd(Transform):
    """`image` becomes the 8-bit (3, rows, columns) field of view; `frame` places it in the photograph."""

    def __init__(self, working_side_px: int) -> None:
        self.working_side_px = working_side_px

    def __call__(self, data: Case) -> Case:
        with reading(data["image"]):
            pixels, frame, side, device, doubts = read_photograph(data["image"], self.working_side_px)
            pixels = darken_margins(pixels)
            rows, columns = find_field(pixels)
        image = torch.from_numpy(pixels[rows, columns].copy()).permute(2, 0, 1)
        frame = replace(frame, top=rows.start, left=columns.start)
        return {**data, "image": image, "frame": frame, "header_side": side, "device": device, "doubts": list(doubts)}


class DrawMaskd(Transform):
    """`pred` becomes the mask on the photograph's grid; the inferer's output moves to `look`, its place to `square`."""

    def __call__(self, data: Case) -> Case:
        if (close_up := data["pred"]) is None:
            raise InputError("no optic disc found")
        mask = draw_mask(close_up.logits, close_up.square, data["frame"])
        return {**data, "look": close_up, "square": close_up.square, "pred": mask}


class TellSided(Transform):
    """Takes the eye's side from the list, else the header, else the image. Any disagreement is a doubt."""

    def __call__(self, data: Case) -> Case:
        close_up: CloseUp = data["look"]
        seen = side_in_image(close_up.right_eye_logit, close_up.disc, data["image"].shape[1:])
        sides = {"list": data.get("side"), "header": data["header_side"], "image": seen}
        known = {source: side for source, side in sides.items() if side is not None}
        source, side = next(iter(known.items()), (None, None))
        doubts = [f"the {source} says {side} eye, the {other} {said}" for other, said in known.items() if said != side]
        result = {"side": side, "side_source": source, "device": data["device"]}
        return {**data, "result": result, "doubts": data["doubts"] + doubts}


class MeasureDiscd(Transform):
    """Adds the measures of the mask to `result`, and the `rim_profile`."""

    def __call__(self, data: Case) -> Case:
        (rows, columns), _ = on_photograph(data["square"], data["frame"]).overlap(*data["frame"].shape)
        around = data["pred"][rows, columns]
        box = bounding_box(around)
        if not (mask := around[box]).size:
            raise InputError("no optic disc found")
        profile = RimProfile.of(mask)
        measures = shape_measures(mask, rows.start + box[0].start, columns.start + box[1].start)
        measures |= rim_measures(profile, data["result"]["side"])
        return {**data, "result": data["result"] | measures, "rim_profile": profile}


class Diagnosed(Transform):
    """Adds the probability to `result` and, where the weights are calibrated, the referral."""

    def __call__(self, data: Case) -> Case:
        close_up: CloseUp = data["look"]
        probability, threshold = close_up.head_probability, math.nan
        if (calibration := close_up.calibration) is not None:
            probability = calibration.probability(close_up.glaucoma_logit, data["result"]["vertical_cdr"])
            threshold = calibration.referral_threshold
        result = {
            "glaucoma_probability": None if math.isnan(probability) else probability,
            "refer": None if math.isnan(threshold) else probability >= threshold,
            "referral_threshold": None if math.isnan(threshold) else threshold,
        }
        notes = ["the probability is not calibrated"] if math.isnan(threshold) and not math.isnan(probability) else []
        return {**data, "result": data["result"] | result, "notes": notes}


class AnswerStockLabeld(Transform):
    """Under MONAI Label's stock app, turns the case into its answer. Otherwise it changes nothing."""

    def __call__(self, data: Case) -> Case:
        return stock_answer(data, data["pred"].T, None, ".png") if is_stock_request(data) else data
