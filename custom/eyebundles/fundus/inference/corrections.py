"""A grader's mask or side in place of the automatic one."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from eyebundles.core.case import Case
from eyebundles.core.correction import Correction
from eyebundles.core.errors import InputError
from eyebundles.core.findings import Finding, doubt, note
from eyebundles.core.pipeline import Step
from eyebundles.fundus.io.masks import checked_mask, read_label, read_mask, with_cup
from eyebundles.fundus.measures.disc import CUP, RIM
from eyebundles.fundus.measures.eye import measure_mask
from eyebundles.fundus.measures.regions import bounding_box, strongest_region
from eyebundles.fundus.measures.review import OF_THE_OUTLINE
from eyebundles.fundus.types import GlaucomaPrediction, Photograph

FROM_THE_NETWORK = ("glaucoma_probability", "refer", "referral_threshold")
DISC_PLACE = ("disc_x_px", "disc_y_px", "disc_width_px", "disc_height_px")


class MeasureCorrectiond(Step):
    """From the `correction`, the `result`."""

    reads = "correction"

    def apply(self, data: Case) -> Case:
        correction, photograph = data["correction"], data["input"]
        files = correction.files
        if "surfaces" in files or {"mask", "disc"} <= files.keys():
            raise InputError("a photograph is corrected through its mask, or else through its disc and cup")
        try:
            mask, kept = _corrected_mask(files, correction.automatic["mask"], photograph.frame.shape)
        except InputError as error:
            kind = next((kind for kind, path in files.items() if path == error.place), "mask")
            raise InputError(f"the corrected {kind} {error.reason}", code="bad_correction") from error
        return {"result": measure_correction(photograph, mask, data.get("side"), correction, kept)}


def measure_correction(
    photograph: Photograph, mask: np.ndarray, side: str | None, correction: Correction, kept: str | None = None
) -> GlaucomaPrediction:
    """What no mask can give stays as the automatic row has it. `kept` names the part of the mask that is automatic."""
    automatic, doubts = correction.automatic, [found for found in correction.findings if found.level == "review"]
    if not mask.any():
        raise InputError("the corrected mask holds no disc", code="bad_correction")
    seen = automatic.get("side") if automatic.get("side_source") == "image" else None
    result = measure_mask(photograph, mask, {"list": side, "header": photograph.side, "image": seen})
    if kept != "mask":
        has_place = automatic.get("disc_x_px") and all(found.code != "disc_place_uncertain" for found in doubts)
        misplaced = _place_doubts(result.measures(), automatic, photograph.frame.shape) if has_place else []
        standing = [found for found in doubts if kept or found.code not in OF_THE_OUTLINE]
        doubts = [*misplaced, *_shape_doubts(mask[bounding_box(mask)]), *standing]
    parts = [kept] * (kept in ("disc", "cup")) + ["probability"] * (automatic.get("glaucoma_probability") is not None)
    notes = [note("partly_automatic", f"the {part} is the automatic one") for part in parts]
    remarks = (*correction.remarks, *doubts, *result.remarks, *notes)
    return replace(result, remarks=remarks, **{name: automatic.get(name) for name in FROM_THE_NETWORK})


def _corrected_mask(files: Case, automatic: Any, shape: tuple[int, int]) -> tuple[np.ndarray, str | None]:
    """And the part that stays automatic, as the grader left it out."""
    if "mask" in files or {"disc", "cup"} <= files.keys() or (files and automatic is None):
        return read_label(files, shape), None
    mask = read_mask(automatic, shape)
    if "cup" in files:
        return with_cup(mask, files["cup"]), "disc"
    if "disc" in files:
        return checked_mask(read_label(files, shape) * np.where(mask == CUP, CUP, RIM), shape), "cup"
    return mask, "mask"


def _shape_doubts(mask: np.ndarray) -> list[Finding]:
    regions = {"disc": mask > 0, "cup": mask > 1}
    doubts = [
        doubt("correction_ragged", f"the corrected {name} has holes or stray pixels, which count as drawn")
        for name, region in regions.items()
        if not np.array_equal(strongest_region(region.astype(np.float32)), region)
    ]
    return doubts + ([] if regions["cup"].any() else [doubt("no_cup", "the corrected mask holds no cup")])


def _place_doubts(disc: Mapping[str, Any], automatic: Mapping[str, Any], shape: tuple[int, int]) -> list[Finding]:
    """A disc in the middle of the photograph hardly moves when its mask is turned, but fits far better turned back."""
    (x, y, width, height), expected = ([measures[name] for name in DISC_PLACE] for measures in (disc, automatic))
    diameter, distance = max(expected[2:]), math.dist((x, y), expected[:2])
    turned = [(*centre, width, height) for centre in itertools.product((x, shape[1] - 1 - x), (y, shape[0] - 1 - y))]
    turned += [(down, across, height, width) for across, down, _, _ in turned if shape[0] == shape[1]]
    misfit, *others = (math.dist(place, expected) for place in turned)
    if distance > diameter / 2 or misfit > max(3 * min(others), diameter / 12):
        cause = "transposed, mirrored or another photograph's"
        text = f"the corrected disc lies {distance:.0f} px from the automatic one, and its mask may be {cause}"
        return [doubt("correction_misplaced", text)]
    return []
