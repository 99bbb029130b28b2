"""Photographs from files. Arrays are (rows, columns) of the upright photograph."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps

from eyebundles.core.errors import InputError
from eyebundles.io import dicom
from eyebundles.io.images import check_size, deep_colour, device_name, format_suffix, in_8_bits, open_image, page_count
from eyebundles.io.quiet import quietly

MIN_SIDE_PX = 128
MAX_PIXEL_ASPECT = 1.02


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
    device: str | None = None
    doubts: tuple[str, ...] = ()


def read_photograph(path: str | Path, working_side_px: int) -> Photograph:
    """8-bit RGB pixels, reduced by the largest power of two that keeps the shorter side at `working_side_px`.

    MONAI's reader swaps the axes, ignores EXIF rotation and always decodes at full size.
    """
    with quietly() as heard:
        if format_suffix(Path(path)) in dicom.DICOM_SUFFIXES:
            return _read_dicom(path, working_side_px)
        with open_image(path) as image:
            if page_count(image) > 1:
                raise InputError(f"holds {page_count(image)} pages; save each photograph as its own file")
            deep, exif = deep_colour(image), image.getexif()
            is_turn_lost = ExifTags.Base.Orientation not in exif and any("EXIF" in str(text) for text in heard)
            return _reduce(image if deep is None else in_8_bits(deep), working_side_px)._replace(
                device=device_name(exif.get(ExifTags.Base.Make), exif.get(ExifTags.Base.Model)),
                doubts=("its EXIF data is damaged, so it may not be upright",) * is_turn_lost,
            )


def _read_dicom(path: str | Path, working_side_px: int) -> Photograph:
    header = dicom.read_header(path)
    if header.get("SamplesPerPixel") != 3:
        raise InputError("not a colour fundus photograph: the DICOM file holds no three-channel image")
    if (frames := dicom.frame_count(header)) > 1:
        raise InputError(f"holds {frames} frames; save each photograph as its own file")
    check_size(header.Columns, header.Rows)
    photograph = _reduce(in_8_bits(dicom.read_pixels(path, header)[0]), working_side_px)
    device = device_name(header.get("Manufacturer"), header.get("ManufacturerModelName"))
    side, doubts = dicom.side_of(header)
    return photograph._replace(side=side, device=device, doubts=doubts + _aspect_doubts(header))


def _aspect_doubts(header: Any) -> tuple[str, ...]:
    for name in ("PixelSpacing", "PixelAspectRatio"):
        sides = np.array(header.get(name) or (), float)
        if sides.size == 2 and sides.max() > MAX_PIXEL_ASPECT * sides.min() > 0:
            return (f"its pixels are not square, at {sides[0]:g} high to {sides[1]:g} wide, which distorts the rim",)
    return ()


def _reduce(image: Image.Image, working_side_px: int) -> Photograph:
    if min(image.size) < MIN_SIDE_PX:
        raise InputError(f"too small: {image.width} x {image.height} pixels; each side needs {MIN_SIDE_PX}")
    scale = 1 << max(0, (min(image.size) // working_side_px).bit_length() - 1)
    if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
        image = ImageOps.exif_transpose(image)  # before reducing, so that the grid starts at the upright corner
    width, height = image.size
    image.draft("RGB", (width // scale, height // scale))
    remaining = scale // round(width / image.width)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    image = image if image.mode == "RGB" else image.convert("RGB")  # both would copy it for nothing
    return Photograph(np.array(image.reduce(remaining) if remaining > 1 else image), Frame((height, width), scale))
