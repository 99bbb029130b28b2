"""Opening ordinary image files, for both modalities."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from PIL import Image, UnidentifiedImageError

from eyebundles.errors import InputError, reading

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp")
MAX_PIXELS = 80_000_000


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
