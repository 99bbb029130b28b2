"""Telling a file's format and opening and saving ordinary image files, for both modalities."""

import io
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from isal import isal_zlib
from PIL import Image, PngImagePlugin, UnidentifiedImageError

from eyebundles.errors import InputError, reading

LOSSLESS_GRID_SUFFIXES = (".nii.gz", ".nii", ".nrrd", ".mha")  # what viewers exchange with MONAI Label
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp")
MAX_PIXELS = 80_000_000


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
    with reading(path):
        try:
            image = Image.open(path, formats=("JPEG", "PNG", "TIFF", "BMP", "WEBP"))
        except UnidentifiedImageError:
            raise InputError("cannot be read: damaged, or not a JPEG, PNG, TIFF, BMP or WebP image") from None
        with image:
            check_size(*image.size)
            yield image


def page_count(image: Image.Image) -> int:
    """Pages in the file. A camera JPEG's extra frames are previews, so they do not count."""
    return 1 if image.format == "MPO" else getattr(image, "n_frames", 1)


def save_labels(path: Path, labels: np.ndarray) -> None:
    """An 8-bit grey PNG without filters. On a photograph's nearly empty mask, Pillow takes ten times as long."""
    header = struct.pack(">IIBBBBB", *labels.shape[::-1], 8, 0, 0, 0, 0)
    lines = np.empty((len(labels), 1 + labels.shape[1]), np.uint8)
    lines[:, 0], lines[:, 1:] = 0, labels  # each starts with its filter
    with path.open("wb") as stream:
        stream.write(b"\x89PNG\r\n\x1a\n")
        for name, content in ((b"IHDR", header), (b"IDAT", isal_zlib.compress(lines.data, 1)), (b"IEND", b"")):
            PngImagePlugin.putchunk(stream, name, content)
