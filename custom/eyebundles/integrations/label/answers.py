"""A result as MONAI Label's answer."""

import math
from typing import Any

import numpy as np
from monai.transforms import Transform

from eyebundles.core.case import Case
from eyebundles.core.errors import InputError
from eyebundles.core.pipeline import settled
from eyebundles.fundus.types import GlaucomaPrediction
from eyebundles.io.images import LOSSLESS_GRID_SUFFIXES


def as_json(result: Any) -> dict[str, Any]:
    """Label answers NaN and NumPy's numbers with a server error."""

    def plain(value: Any) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        return None if isinstance(value, float) and math.isnan(value) else value

    said = {"status": result.status, "message": result.message, "findings": [found.code for found in result.findings]}
    measures = {} if result.status == "failed" else result.measures()
    return said | {name: plain(value) for name, value in measures.items()}


class AnswerStockLabeld(Transform):
    """Under Label's stock app, which runs a config's transforms itself, turns the case into its answer.

    It knows that app by the request in the case, and otherwise changes nothing.
    """

    def __call__(self, data: Case) -> Case:
        if "image_path" not in data:
            return data
        if "failure" in (data := data | settled(data)):
            raise InputError(data["failure"].text)
        mask, affine, suffix = _for_itk(data["result"])
        asked = data.get("result_extension")  # left alone, Label would answer a JPEG with a lossy JPEG
        suffix = asked if asked in LOSSLESS_GRID_SUFFIXES else suffix
        answer = {"pred": mask, "mask": mask, "pred_meta_dict": {"affine": affine}, "result_extension": suffix}
        return data | answer | {"result": as_json(data["result"])}


def _for_itk(result: Any) -> tuple[np.ndarray, np.ndarray | None, str]:
    if isinstance(result, GlaucomaPrediction):
        return np.transpose(result.mask), None, ".png"  # type: ignore[arg-type]
    from eyebundles.oct.io.writers import mask_image  # slow to import

    mask = mask_image(result)
    affine = mask.header.get_best_affine() if any(mask.header[f"{form}form_code"] for form in "qs") else None
    return np.asarray(mask.dataobj), affine, ".nii.gz"
