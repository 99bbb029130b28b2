"""B-scans in ordinary image files: one in each file, or one on each page."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from eyebundles.core.errors import InputError
from eyebundles.core.threads import map_in_threads
from eyebundles.io.images import deep_colour, in_8_bits, open_image, page_count
from eyebundles.oct.io.layout import check_size


def read_pictures(paths: Sequence[Path], *, name_files: bool) -> np.ndarray:
    def read(path: Path, first: np.ndarray | None = None) -> list[np.ndarray]:
        try:
            return _read_pages(path, len(paths), first)
        except InputError as error:
            raise InputError(f"{path.name}: {error.reason}" if name_files else error.reason, path) from error

    bscans = read(paths[0])
    for pages in map_in_threads(partial(read, first=bscans[0]), paths[1:], len(paths) - 1):
        bscans += pages
    return np.stack(bscans)


def _read_pages(path: Path, file_count: int, first: np.ndarray | None) -> list[np.ndarray]:
    pages = []
    with open_image(path) as image:
        if file_count > 1 and page_count(image) > 1:
            raise InputError("holds several pages, so it cannot be one B-scan of a stack")
        for index in range(page_count(image)):
            image.seek(index)
            check_size(file_count * page_count(image), image.height, image.width)
            pages.append(grey(image, deep_colour(image)))
            first = pages[0] if first is None else first
            if pages[-1].shape != first.shape:
                sizes = (" x ".join(map(str, page.shape[::-1])) for page in (pages[-1], first))
                raise InputError("a B-scan is {} pixels but the first is {}".format(*sizes))
    return pages


def grey(image: Image.Image, deep: np.ndarray | None = None) -> np.ndarray:
    image = ImageOps.exif_transpose(image) if deep is None else in_8_bits(deep)
    if image.mode in ("L", "I", "F") or image.mode.startswith("I;16"):
        return np.asarray(image)
    if np.mean(np.ptp(np.asarray(image.convert("RGB"))[::4, ::4], axis=-1) > 12) > 0.15:
        raise InputError("not a greyscale OCT B-scan: the image is in colour", code="no_retina")
    return np.asarray(image.convert("L")) if deep is None else deep[..., 1]
