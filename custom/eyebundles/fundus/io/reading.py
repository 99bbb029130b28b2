"""Photographs from files. Arrays are (rows, columns) of the upright photograph."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import ExifTags, Image, ImageOps

from eyebundles.core.errors import InputError, reading
from eyebundles.core.findings import Finding, doubt
from eyebundles.core.tensors import OVERSHOOT, aligned, as_array, is_from_stock_reader
from eyebundles.fundus.io.field import darken_margins, find_field
from eyebundles.fundus.types import Frame, Photograph
from eyebundles.io import dicom
from eyebundles.io.images import (
    MAX_PIXELS,
    check_size,
    deep_colour,
    device_name,
    format_suffix,
    in_8_bits,
    open_image,
    page_count,
)
from eyebundles.io.quiet import quietly

MIN_SIDE_PX = 128
MAX_PIXEL_ASPECT = 1.02


def read_photograph(image: Any, working_side_px: int) -> Photograph:
    """The field of view, reduced by the largest power of two that keeps the shorter side at `working_side_px`.

    `image` is a path, a PIL image, an array of (rows, columns, 3), or what a stock reader made of a path.
    MONAI's readers swap the axes, ignore EXIF rotation and always decode at full size.
    """
    if is_from_stock_reader(image):
        whole = _read_file(path := image.meta["filename_or_obj"], MAX_PIXELS)
        with reading(path):
            decoded = _reduce(_picture(aligned(image, whole.pixels)), working_side_px)
        decoded = whole._replace(pixels=decoded.pixels, frame=decoded.frame)
    elif isinstance(image, str | os.PathLike):
        decoded = _read_file(Path(image), working_side_px)
    else:
        picture = ImageOps.exif_transpose(image) if isinstance(image, Image.Image) else _picture(as_array(image))
        check_size(*picture.size)
        decoded = _reduce(picture, working_side_px)._replace(device=_camera(picture))
    with reading(image if isinstance(image, str | os.PathLike) else None):
        rows, columns = find_field(pixels := darken_margins(decoded.pixels))
    field = torch.from_numpy(pixels[rows, columns].copy()).permute(2, 0, 1)
    frame = replace(decoded.frame, top=rows.start, left=columns.start)
    return Photograph(field, frame, decoded.side, decoded.device, decoded.findings)


class Decoded(NamedTuple):
    pixels: np.ndarray  # 8-bit RGB
    frame: Frame
    side: str | None = None
    device: str | None = None
    findings: tuple[Finding, ...] = ()


def _picture(pixels: np.ndarray) -> Image.Image:
    if pixels.ndim != 3 or pixels.shape[2] not in (3, 4) or pixels.dtype.kind not in "uif" or not pixels.size:
        reason = f"not a colour fundus photograph: an array needs (rows, columns, 3) numbers, and has {pixels.shape}"
        raise InputError(reason, code="not_a_photograph")
    if pixels.dtype == np.uint8:
        return Image.fromarray(pixels)
    is_share = pixels.dtype.kind == "f" and pixels.max() <= 1 + OVERSHOOT
    if not (pixels.min() >= -OVERSHOOT and pixels.max() < 2**16):
        raise InputError(f"the array runs from {pixels.min():.3g} to {pixels.max():.3g}; give 0 to 1, or 0 to 255")
    if is_share or (pixels.dtype.kind == "f" and pixels.max() < 255 * (1 + OVERSHOOT)):
        pixels = (pixels * (255.0 if is_share else 1.0)).clip(0, 255)
    return in_8_bits(np.rint(pixels).astype(np.uint16))


def _camera(image: Image.Image) -> str | None:
    return device_name(*map(image.getexif().get, (ExifTags.Base.Make, ExifTags.Base.Model)))


def _read_file(path: str | Path, working_side_px: int) -> Decoded:
    with reading(path), quietly() as heard:
        if format_suffix(Path(path)) in dicom.DICOM_SUFFIXES:
            return _read_dicom(path, working_side_px)
        with open_image(path) as image:
            if page_count(image) > 1:
                raise InputError(f"holds {page_count(image)} pages; save each photograph as its own file")
            deep, exif, device = deep_colour(image), image.getexif(), _camera(image)
            is_turn_lost = ExifTags.Base.Orientation not in exif and any("EXIF" in str(text) for text in heard)
            findings = (doubt("exif_damaged", "its EXIF data is damaged, so it may not be upright"),) * is_turn_lost
            decoded = _reduce(image if deep is None else in_8_bits(deep), working_side_px)
            return decoded._replace(device=device, findings=findings)


def _read_dicom(path: str | Path, working_side_px: int) -> Decoded:
    header = dicom.read_header(path)
    if header.get("SamplesPerPixel") != 3:
        reason = "not a colour fundus photograph: the DICOM file holds no three-channel image"
        raise InputError(reason, code="not_a_photograph")
    if (frames := dicom.frame_count(header)) > 1:
        raise InputError(f"holds {frames} frames; save each photograph as its own file")
    check_size(header.Columns, header.Rows)
    decoded = _reduce(in_8_bits(dicom.read_pixels(path, header)[0]), working_side_px)
    device = device_name(header.get("Manufacturer"), header.get("ManufacturerModelName"))
    side, doubts = dicom.side_of(header)
    return decoded._replace(side=side, device=device, findings=doubts + _aspect_doubts(header))


def _aspect_doubts(header: Any) -> tuple[Finding, ...]:
    for name in ("PixelSpacing", "PixelAspectRatio"):
        sides = np.array(header.get(name) or (), float)
        if sides.size == 2 and sides.max() > MAX_PIXEL_ASPECT * sides.min() > 0:
            text = f"its pixels are not square, at {sides[0]:g} high to {sides[1]:g} wide, which distorts the rim"
            return (doubt("pixels_not_square", text),)
    return ()


def _reduce(image: Image.Image, working_side_px: int) -> Decoded:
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
    return Decoded(np.array(image.reduce(remaining) if remaining > 1 else image), Frame((height, width), scale))
