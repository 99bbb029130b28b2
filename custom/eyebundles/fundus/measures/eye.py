"""From a mask, whoever drew it, to the result."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from eyebundles.core.errors import InputError
from eyebundles.core.findings import doubt, note
from eyebundles.fundus.inference.views import Square
from eyebundles.fundus.measures.disc import RimProfile, rim_measures, shape_measures
from eyebundles.fundus.measures.regions import bounding_box
from eyebundles.fundus.measures.review import review_disc
from eyebundles.fundus.measures.side import side_in_image
from eyebundles.fundus.types import CloseUp, GlaucomaPrediction, Look, Photograph

DISC_DIAMETERS = 2  # the side of the overlay's close-up, where the network took none


def measure_mask(photograph: Photograph, mask: np.ndarray, sides: dict[Any, Any]) -> GlaucomaPrediction:
    """`sides` are what each source says of the eye, the most trusted first. Any disagreement is a doubt."""
    rows, columns = box = bounding_box(mask)
    if not mask[box].size:
        raise InputError("no optic disc found", code="no_disc")
    known = {source: side for source, side in sides.items() if side is not None}
    source, side = next(iter(known.items()), (None, None))
    disputes = [f"the {source} says {side} eye, the {other} {said}" for other, said in known.items() if said != side]
    profile, frame = RimProfile.of(mask[box]), photograph.frame
    measures: dict[str, Any] = shape_measures(mask[box], rows.start, columns.start) | rim_measures(profile, side)
    row, column = ((axis.start + axis.stop) / 2 / frame.scale for axis in box)
    return GlaucomaPrediction(
        **measures,
        side=side,
        side_source=source,
        device=photograph.device,
        remarks=(*photograph.findings, *(doubt("side_disputed", text) for text in disputes)),
        mask=mask,
        rim_profile=profile,
        photograph=photograph,
        square=Square.around(row - frame.top, column - frame.left, DISC_DIAMETERS * max(mask[box].shape) / frame.scale),
    )


def measure_look(photograph: Photograph, mask: np.ndarray | None, look: Look, side: str | None) -> GlaucomaPrediction:
    """The network's result. `side` is the user's."""
    if mask is None or not isinstance(look, CloseUp):
        unseen = doubt("unchecked", "this network draws no disc, so nothing shows that it saw one")
        result = GlaucomaPrediction(device=photograph.device, remarks=(unseen, *photograph.findings), look=look)
        return _diagnosed(result, look)
    seen = side_in_image(look.right_eye_logit, look.disc, photograph.pixels.shape[1:])
    result = measure_mask(photograph, mask, {"list": side, "header": photograph.side, "image": seen})
    doubts, uncertainty = review_disc(photograph, look, result.vertical_cdr)
    remarks = (*look.findings, *doubts, *result.remarks)
    return _diagnosed(replace(result, remarks=remarks, uncertainty=uncertainty, square=look.square, look=look), look)


def _diagnosed(result: GlaucomaPrediction, look: Look) -> GlaucomaPrediction:
    """With the probability and, where the weights are calibrated, the referral."""
    if math.isnan(probability := look.head_probability):
        return result
    threshold = math.nan
    if look.calibration is not None and result.vertical_cdr is not None:
        probability = look.calibration.probability(look.glaucoma_logit, result.vertical_cdr)
        threshold = look.calibration.referral_threshold
    if math.isnan(threshold):
        uncalibrated = note("uncalibrated", "the probability is not calibrated")
        return replace(result, glaucoma_probability=probability, remarks=(*result.remarks, uncalibrated))
    return replace(
        result, glaucoma_probability=probability, refer=probability >= threshold, referral_threshold=threshold
    )
