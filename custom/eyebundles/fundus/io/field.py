"""The field of view: the coloured part of a photograph, as opposed to its margins and burnt-in text."""

import numpy as np
from scipy import ndimage

from eyebundles.core.errors import InputError
from eyebundles.fundus.measures.regions import bounding_box, dilated, eroded

SURVEY_SIDE_PX = 128
MIN_CHROMA = 5  # of 255; JPEG noise on a grey or black area stays below it


def _chroma(pixels: np.ndarray) -> np.ndarray:
    red, green, blue = np.moveaxis(pixels, -1, 0)
    return np.maximum(np.maximum(red, green), blue) - np.minimum(np.minimum(red, green), blue)


def find_field(pixels: np.ndarray) -> tuple[slice, slice]:
    """The rows and columns that bound the field of view of an RGB photograph."""
    step = max(1, min(pixels.shape[:2]) // SURVEY_SIDE_PX)
    survey = pixels[step // 2 :: step, step // 2 :: step]
    chroma = _chroma(survey)
    field = dilated(eroded(chroma > max(MIN_CHROMA, 0.15 * np.percentile(chroma, 95)), 2), 2)
    if field.mean() < 0.03:
        raise InputError("not a colour fundus photograph: it is blank or has no colour", code="not_a_photograph")
    parts, count = ndimage.label(field)
    if count > 1:
        areas = np.bincount(parts.ravel())[1:]
        field = np.isin(parts, 1 + np.flatnonzero(areas > 0.1 * areas.max()))
    rows, columns = bounding_box(field)
    return slice(rows.start * step, rows.stop * step), slice(columns.start * step, columns.stop * step)


def darken_margins(pixels: np.ndarray) -> np.ndarray:
    """Paint white or grey margins black, as cameras and the training data have them."""

    def is_margin(values: np.ndarray) -> np.ndarray:
        return (_chroma(values) <= 2 * MIN_CHROMA) & (values[..., 0] > 60)

    corners = ([0, 0, -1, -1], [0, -1, 0, -1])
    if is_margin(pixels[corners]).sum() < 3:
        return pixels
    parts, _ = ndimage.label(is_margin(pixels))
    margin = np.isin(parts, parts[corners][parts[corners] > 0])
    return pixels * ~dilated(margin, 2)[..., None]
