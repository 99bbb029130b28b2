"""A grader's mask or side in place of the automatic one."""

import itertools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from monai.transforms import Transform

from eyebundles.core.case import Case
from eyebundles.core.errors import InputError
from eyebundles.fundus.inference.views import Square
from eyebundles.fundus.measures.disc import CUP, shape_measures
from eyebundles.fundus.measures.regions import bounding_box, strongest_region
from eyebundles.fundus.measures.review import OUTLINE_DOUBTS, UNSURE_PLACE
from eyebundles.fundus.training.labels import read_label, read_mask, with_cup
from eyebundles.study.corrections import correction_notes

FROM_THE_NETWORK = ("glaucoma_probability", "refer", "referral_threshold", "side", "side_source")
DISC_DIAMETERS = 2  # the side of the close-up in the overlay
DISC_PLACE = ("disc_x_px", "disc_y_px", "disc_width_px", "disc_height_px")


class UseCorrectedMaskd(Transform):
    """Fills `pred` and `square` as `DrawMaskd` does. What no mask can give stays as the `automatic` row has it."""

    def __call__(self, data: Case) -> Case:
        files, frame, automatic = data["corrections"], data["frame"], data["automatic"]["row"]
        if "surfaces" in files or {"mask", "disc"} <= files.keys():
            raise InputError("a photograph is corrected through its mask, or else through its disc and cup")
        try:
            mask, notes = _corrected_mask(files, automatic, frame.shape)
        except InputError as error:
            kind = next((kind for kind, path in files.items() if path == error.place), "mask")
            raise InputError(f"the corrected {kind} {error.reason}") from error
        box = bounding_box(mask)
        if not mask[box].size:
            raise InputError("the corrected mask holds no disc")
        row, column = ((axis.start + axis.stop) / 2 / frame.scale for axis in box)
        side = DISC_DIAMETERS * max(mask[box].shape) / frame.scale
        doubts = list(data["automatic"]["doubts"])
        if files:
            disc = shape_measures(mask[box], box[0].start, box[1].start)
            has_place = automatic["status"] != "failed" and UNSURE_PLACE not in doubts
            misplaced = _place_doubts(disc, automatic, frame.shape) if has_place else []
            settled = OUTLINE_DOUBTS if not notes else ()
            doubts = [*misplaced, *_shape_doubts(mask[box]), *(doubt for doubt in doubts if doubt not in settled)]
        result = {name: automatic[name] for name in FROM_THE_NETWORK} | {"device": data["device"]}
        if "side" in data["corrected_values"]:
            if result["side_source"] in ("header", "image"):
                doubts += [f"the correction says {data['listed']['side']} eye, the {result['side_source']} the other"]
            result["side"] = None
        for source, stated in (("list", data["listed"].get("side")), ("header", data["header_side"])):
            if stated and not result["side"]:  # a failed row has none
                result |= {"side": stated, "side_source": source}
        notes += ["the probability is the automatic one"] * (automatic["glaucoma_probability"] is not None)
        return data | {
            "pred": mask,
            "square": Square.around(row - frame.top, column - frame.left, side),
            "result": result,
            "doubts": [*data["unused"], *doubts, *data.get("doubts", ())],
            "notes": correction_notes(data) + notes,
        }


def _corrected_mask(files: Case, automatic: Mapping[str, Any], shape: tuple[int, int]) -> tuple[np.ndarray, list[str]]:
    """A region that the grader left out stays automatic, and a note says so."""
    if "mask" in files or {"disc", "cup"} <= files.keys() or automatic["mask"] is None:
        return read_label(files, shape), []
    mask = read_mask(automatic["mask"], shape)
    if "cup" in files:
        return with_cup(mask, files["cup"]), ["the disc is the automatic one"]
    if "disc" in files:
        return read_label(files, shape) * np.where(mask == CUP, np.uint8(CUP), 1), ["the cup is the automatic one"]
    return mask, []


def _shape_doubts(mask: np.ndarray) -> list[str]:
    regions = {"disc": mask > 0, "cup": mask > 1}
    doubts = [
        f"the corrected {name} has holes or stray pixels, which count as drawn"
        for name, region in regions.items()
        if not np.array_equal(strongest_region(region.astype(np.float32)), region)
    ]
    return doubts + ([] if regions["cup"].any() else ["the corrected mask holds no cup"])


def _place_doubts(disc: Mapping[str, Any], automatic: Mapping[str, Any], shape: tuple[int, int]) -> list[str]:
    """A disc in the middle of the photograph hardly moves when its mask is turned, but fits far better turned back."""
    (x, y, width, height), expected = ([measures[name] for name in DISC_PLACE] for measures in (disc, automatic))
    diameter, distance = max(expected[2:]), math.dist((x, y), expected[:2])
    turned = [(*centre, width, height) for centre in itertools.product((x, shape[1] - 1 - x), (y, shape[0] - 1 - y))]
    turned += [(down, across, height, width) for across, down, _, _ in turned if shape[0] == shape[1]]
    misfit, *others = (math.dist(place, expected) for place in turned)
    if distance > diameter / 2 or misfit > max(3 * min(others), diameter / 12):
        cause = "transposed, mirrored or another photograph's"
        return [f"the corrected disc lies {distance:.0f} px from the automatic one, and its mask may be {cause}"]
    return []
