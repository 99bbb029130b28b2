"""Telling a file's format and opening and saving ordinary image files, for both modalities."""

import io
import math
import re
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from isal import isal_zlib
from PIL import ExifTags, Image, ImageOps, PngImagePlugin, TiffImagePlugin, UnidentifiedImageError

from eyebundles.core.errors import InputError, reading
from eyebundles.io.quiet import quietly

LOSSLESS_GRID_SUFFIXES = (".nii.gz", ".nii", ".nrrd", ".mha")  # what viewers exchange with MONAI Label
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp")
MAX_PIXELS = 80_000_000
MP_ENTRIES = 0xB002  # the tag that lists the pictures in a JPEG


def format_suffix(path: Path) -> str:
    """The file's suffix in lower case; `.dcm` for DICOM under any name, and `.xml` only for a HEYEX export."""
    suffix = ".nii.gz" if path.name.lower().endswith(".nii.gz") else path.suffix.lower()
    if suffix in IMAGE_SUFFIXES or path.name.upper() == "DICOMDIR":
        return suffix
    start = b""
    with suppress(OSError), path.open("rb") if path.is_file() else io.BytesIO() as stream:  # a pipe would block
        start = stream.read(512)
    if start[128:132] == b"DICM":  # archives name such files IM0001, or by a UID
        return ".dcm"
    return "" if suffix == ".xml" and b"<HEDX" not in start else suffix


def device_name(maker: object, model: object) -> str | None:
    """Each part ends at a control character: in a damaged header, the next fields follow it.

    >>> device_name("Canon", "Canon CR-2 "), device_name("Topcon", "Triton"), device_name(None, "")
    ('Canon CR-2', 'Topcon Triton', None)
    """
    maker, model = (re.split(r"[\0-\x1f]", str(part or ""))[0].strip() for part in (maker, model))
    return (model if model.lower().startswith(maker.lower()) else f"{maker} {model}".strip()) or None


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise InputError(f"too large: {width} x {height} pixels; the limit is {MAX_PIXELS:,}")


@contextmanager
def open_image(path: str | Path) -> Iterator[Image.Image]:
    """Open an image without decoding it. Errors inside the block become InputErrors that name the file."""
    with reading(path), quietly():
        try:
            image = Image.open(path, formats=("JPEG", "PNG", "TIFF", "BMP", "WEBP"))
        except UnidentifiedImageError:
            raise InputError(
                "cannot be read: damaged, or not a JPEG, PNG, TIFF, BMP or WebP image", code="unreadable"
            ) from None
        with image:
            check_size(*image.size)
            if image.format == "PNG":  # decoding ignores the checksums
                with Image.open(path) as copy:
                    copy.verify()
            yield image


def raise_lack_of_memory(*errors: object) -> None:
    """So that a sound file is not called damaged. ITK has only RuntimeError for it."""
    for error in errors:
        if isinstance(error, MemoryError):
            raise error
        if isinstance(error, RuntimeError) and re.search("bad_alloc|Failed to allocate memory", str(error)):
            raise MemoryError from None


def page_count(image: Any) -> int:
    """Pages in the file. A camera JPEG's extra frames are previews, unless they are marked as views, as in stereo."""
    if image.format == "MPO":
        return max(1, sum(entry["Attribute"]["MPType"].startswith("Multi-Frame") for entry in image.mpinfo[MP_ENTRIES]))
    return getattr(image, "n_frames", 1)


def deep_colour(image: Any) -> np.ndarray | None:
    """The upright pixels of the current page, not yet loaded, if it has 16 bits for each of RGB or RGBA.

    Pillow keeps only their high bytes, which are nearly empty where a camera fills 10 or 12 bits.
    ITK does the same with a turned or planar TIFF.
    """
    if image.mode not in ("RGB", "RGBA") or image.format not in ("PNG", "TIFF"):
        return None
    if image.format == "PNG" and ";16" not in image.tile[0].args:
        return None
    if image.format == "TIFF":
        if 16 not in image.tag_v2.get(TiffImagePlugin.BITSPERSAMPLE, ()):
            return None
        if image.tag_v2.get(TiffImagePlugin.PLANAR_CONFIGURATION) == 2:
            return _planes(image)
    high, low = (_bytes_of_samples(image, low=low) for low in (False, True))
    return high.astype(np.uint16) << 8 | low


def _bytes_of_samples(image: Any, *, low: bool) -> np.ndarray:
    """Told the opposite byte order, Pillow keeps the low bytes."""

    def opposite(rawmode: str) -> str:
        return rawmode[:-1] + {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}[rawmode[-1]]

    copy: Any
    with Image.open(image.filename) as copy:
        copy.seek(image.tell())
        for index, tile in enumerate(copy.tile if low else ()):
            args = opposite(tile.args) if isinstance(tile.args, str) else (opposite(tile.args[0]), *tile.args[1:])
            copy.tile[index] = tile._replace(args=args)
        return np.asarray(ImageOps.exif_transpose(copy))


def _planes(image: Any) -> np.ndarray:
    """Pillow scrambles uncompressed planes, and tifffile lacks some codecs, for which the high bytes must do."""
    import tifffile

    with tifffile.TiffFile(image.filename) as file:
        page = file.pages[image.tell()]
        if page.compression not in tifffile.TIFF.DECOMPRESSORS:
            return _bytes_of_samples(image, low=False).astype(np.uint16) << 8
        planes = [Image.fromarray(plane) for plane in page.asarray()[: len(image.mode)]]
    for plane in planes:
        plane.getexif()[ExifTags.Base.Orientation] = image.getexif().get(ExifTags.Base.Orientation, 1)
    return np.dstack([np.asarray(ImageOps.exif_transpose(plane)) for plane in planes])


def in_8_bits(pixels: np.ndarray) -> Image.Image:
    """Cameras fill 10, 12, 14 or all of 16 bits."""
    bits = max(8, 2 * math.ceil(int(pixels[..., :3].max()).bit_length() / 2))
    return Image.fromarray((pixels >> (bits - 8)).clip(max=255).astype(np.uint8))


def save_labels(path: Path, labels: np.ndarray) -> None:
    """An 8-bit grey PNG without filters. A 3.6 megapixel mask takes 1.1 ms, and 4.0 ms at Pillow's fastest."""
    header = struct.pack(">IIBBBBB", *labels.shape[::-1], 8, 0, 0, 0, 0)
    lines = np.empty((len(labels), 1 + labels.shape[1]), np.uint8)
    lines[:, 0], lines[:, 1:] = 0, labels  # each starts with its filter
    with path.open("wb") as stream:
        stream.write(b"\x89PNG\r\n\x1a\n")
        for name, content in ((b"IHDR", header), (b"IDAT", isal_zlib.compress(lines.data, 1)), (b"IEND", b"")):
            PngImagePlugin.putchunk(stream, name, content)
