"""Photographs from files. Arrays are (rows, columns) of the upright photograph."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps, TiffImagePlugin

from eyebundles import dicom
from eyebundles.errors import InputError
from eyebundles.images import check_size, device_name, format_suffix, open_image, page_count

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
    device: str | None = None


def read_photograph(path: str | Path, working_side_px: int) -> Photograph:
    """8-bit RGB pixels, reduced by the largest power of two that keeps the shorter side at `working_side_px`.

    MONAI's reader swaps the axes, ignores EXIF rotation and always decodes at full size.
    """
    if format_suffix(Path(path)) in dicom.DICOM_SUFFIXES:
        return _read_dicom(path, working_side_px)
    with open_image(path) as image:
        is_deep, exif = _has_16_bit_colour(image), image.getexif()
        if is_deep and exif.get(ExifTags.Base.Orientation, 1) == 1:
            import SimpleITK  # Pillow keeps only the high bytes, and scrambles those of a planar TIFF

            reader = "PNGImageIO" if image.format == "PNG" else "TIFFImageIO"
            image = _in_8_bits(SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(str(path), imageIO=reader)))
        photograph = _reduce(image, working_side_px)
        return photograph._replace(device=device_name(exif.get(ExifTags.Base.Make), exif.get(ExifTags.Base.Model)))


def _read_dicom(path: str | Path, working_side_px: int) -> Photograph:
    header = dicom.read_header(path)
    if header.get("SamplesPerPixel") != 3:
        raise InputError("not a colour fundus photograph: the DICOM file holds no three-channel image")
    if (frames := dicom.frame_count(header)) > 1:
        raise InputError(f"holds {frames} frames; save each photograph as its own file")
    check_size(header.Columns, header.Rows)
    photograph = _reduce(_in_8_bits(dicom.read_pixels(path, header)[0]), working_side_px)
    device = device_name(header.get("Manufacturer"), header.get("ManufacturerModelName"))
    return photograph._replace(side=dicom.side_of(header), device=device)


def _has_16_bit_colour(image: Any) -> bool:
    if image.mode not in ("RGB", "RGBA") or page_count(image) > 1:
        return False
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        return 16 in image.tag_v2.get(TiffImagePlugin.BITSPERSAMPLE, ())
    return image.format == "PNG" and ";16" in str(image.tile[0][3])


def _in_8_bits(pixels: np.ndarray) -> Image.Image:
    """Cameras fill 10, 12, 14 or all of 16 bits."""
    bits = max(8, 2 * math.ceil(int(pixels[..., :3].max()).bit_length() / 2))
    return Image.fromarray((pixels >> (bits - 8)).clip(max=255).astype(np.uint8))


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
    image = image if image.mode == "RGB" else image.convert("RGB")  # both would copy it for nothing
    return Photograph(np.array(image.reduce(remaining) if remaining > 1 else image), Frame((height, width), scale))
