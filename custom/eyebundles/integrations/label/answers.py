"""A finished case as MONAI Label's answer."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from eyebundles.core.case import Case, message_of, status_of
from eyebundles.io.images import LOSSLESS_GRID_SUFFIXES


def as_json(case: Case) -> dict[str, Any]:
    """Label answers NaN and NumPy's numbers with a server error."""

    def plain(value: Any) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        return None if isinstance(value, float) and math.isnan(value) else value

    measures: Mapping[str, Any] = {} if "failure" in case else case["result"]
    return {"status": status_of(case), "message": message_of(case)} | {name: plain(v) for name, v in measures.items()}


def is_stock_request(case: Case) -> bool:
    """The stock app runs a config's transforms itself, and puts its request into the case."""
    return "image_path" in case


def stock_answer(case: Case, mask: np.ndarray, affine: np.ndarray | None, suffix: str) -> Case:
    """`mask` is in ITK's order of axes. Left alone, Label would answer a JPEG with a lossy JPEG."""
    asked = case.get("result_extension")
    suffix = asked if asked in LOSSLESS_GRID_SUFFIXES else suffix
    answer = {"pred": mask, "mask": mask, "pred_meta_dict": {"affine": affine}, "result_extension": suffix}
    return case | answer | {"result": as_json(case)}
