"""Photographs from files. Arrays are (rows, columns) of the upright photograph."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps

from eyebundles.errors import InputError
from eyebundles.fundus.dicom import DICOM_SUFFIXES, read_dicom
from eyebundles.images import open_image, page_count

MIN_SIDE_PX = 128


@dataclass(frozen=True)
class Frame:
    """Where a working image lies in its photograph: pixel (0, 0) starts at `scale * (top, left)`."""

    shape: tuple[int, int]  # of the whole upright photograph
    scale: int = 1
    top: int = 0
    left: int = 0


class Photograph(NamedTuple):
    pixels: np.ndarray
    frame: Frame
    side: str | None = None  # from the header


def read_photograph(path: str | Path, working_side_px: int) -> Photograph:
    """8-bit RGB pixels, reduced by the largest power of two that keeps the shorter side at `working_side_px`.

    MONAI's reader swaps the axes, ignores EXIF rotation and always decodes at full size.
    """
    if str(path).lower().endswith(DICOM_SUFFIXES):
        decoded, side = read_dicom(path)
        return _reduce(decoded, working_side_px)._replace(side=side)
    with open_image(path) as image:
        return _reduce(image, working_side_px)


def _reduce(image: Image.Image, working_side_px: int) -> Photograph:
    if min(image.size) < MIN_SIDE_PX:
        raise InputError(f"too small: {image.width} x {image.height} pixels; each side needs {MIN_SIDE_PX}")
    if page_count(image) > 1:
        raise InputError(f"holds {page_count(image)} pages; save each photograph as its own file")
    scale = 1 << max(0, (min(image.size) // working_side_px).bit_length() - 1)
    if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
        image = ImageOps.exif_transpose(image)  # before reducing, so that the grid starts at the upright corner
    width, height = image.size
    image.draft("RGB", (width // scale, height // scale))
    remaining = scale // round(width / image.width)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return Photograph(np.array(image.convert("RGB").reduce(remaining)), Frame((height, width), scale))
