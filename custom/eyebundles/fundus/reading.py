"""Photographs and their masks from files. Arrays are (rows, columns) of the upright photograph."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from eyebundles.errors import InputError
from eyebundles.fundus.measures import BACKGROUND, CUP, RIM
from eyebundles.images import open_image, page_count

MIN_SIDE_PX = 128


@dataclass(frozen=True)
class Frame:
    """Where a working image lies in its photograph: pixel (0, 0) starts at `scale * (top, left)`."""

    shape: tuple[int, int]  # of the whole upright photograph
    scale: int = 1
    top: int = 0
    left: int = 0


def read_photograph(path: str | Path, working_side_px: int) -> tuple[np.ndarray, Frame]:
    """8-bit RGB pixels, reduced by the largest power of two that keeps the shorter side at `working_side_px`.

    MONAI's reader swaps the axes, ignores EXIF rotation and always decodes at full size.
    """
    with open_image(path) as image:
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
        return np.array(image.convert("RGB").reduce(remaining)), Frame((height, width), scale)


def read_mask(path: str | Path, shape: tuple[int, int], *, disc_only: bool = False) -> np.ndarray:
    """A mask in our coding, from ours or REFUGE's. A disc-only mask is 0 and one other value, and comes back as rim."""
    with open_image(path) as image:
        image = ImageOps.exif_transpose(image)
        indexed = image.mode == "P" and image.getextrema()[1] <= CUP  # type: ignore[operator]
        mask = np.array(image if indexed else image.convert("L"))
        if mask.shape != shape:
            raise InputError(f"is {image.width} x {image.height} pixels but its photograph is {shape[1]} x {shape[0]}")
        values = np.flatnonzero(np.bincount(mask.ravel())).tolist()
        if disc_only:
            if values[0] != 0 or len(values) > 2 or np.count_nonzero(mask) > 0.75 * mask.size:
                raise InputError(f"has the values {values[:8]}; a disc mask is 0 around a disc of one other value")
            return (mask > 0).astype(np.uint8)
        if values[-1] == RIM:
            raise InputError(f"has the values {values}, so no cup; list a disc alone in the column disc")
        if values[-1] <= CUP:
            return mask
        if 128 in values and set(values) <= {0, 128, 255} and np.mean(mask == 255) > np.mean(mask == 0):
            return np.select([mask == 0, mask == 128], [CUP, RIM], BACKGROUND).astype(np.uint8)
        raise InputError(
            f"has the values {values[:8]}; use 0 background, 1 rim, 2 cup, or REFUGE's 255 background, 128 rim, 0 cup"
        )
