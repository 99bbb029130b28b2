"""Masks that people drew, in the codings that people have them in."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from eyebundles.core.errors import InputError
from eyebundles.fundus.measures.disc import BACKGROUND, CUP, RIM
from eyebundles.io.images import open_image
from eyebundles.io.segmentations import GRID_SUFFIXES, read_labels

SOFT_MAP = {0, 64, 128, 191, 255}  # DRISHTI-GS: the share of its four experts
THREE_OF_FOUR = 191
SEGMENTS = {"disc": RIM, "disk": RIM, "rim": RIM, "cup": CUP}


def _read_pixels(path: Path, shape: tuple[int, int]) -> np.ndarray:
    if path.name.lower().endswith(GRID_SUFFIXES):
        labels = read_labels(path, (*shape[::-1], 1), SEGMENTS)[0]
        if labels.shape[2] > 1 or not np.array_equal(pixels := labels[..., 0].T.astype(np.uint8), labels[..., 0].T):
            raise InputError("is not one plane of whole numbers from 0 to 255", path)
        return np.ascontiguousarray(pixels)
    with open_image(path) as image:
        image = ImageOps.exif_transpose(image)
        pixels = np.array(image.convert("L"))
        if image.mode == "P" and image.getextrema()[1] <= CUP and pixels[0, 0] != 255:  # type: ignore[operator]
            pixels = np.array(image)  # the palette only colours our coding; REFUGE's has a white background
    return pixels


def _read_values(path: str | Path, shape: tuple[int, int]) -> tuple[np.ndarray, list[int], int]:
    """The pixels, the values among them, and the commonest value on the border, which is the background."""
    if (pixels := _read_pixels(Path(path), shape)).shape != shape:
        height, width = pixels.shape
        raise InputError(f"is {width} x {height} pixels but its photograph is {shape[1]} x {shape[0]}", path)
    border = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    return pixels, np.flatnonzero(Image.fromarray(pixels).histogram()).tolist(), int(np.bincount(border).argmax())


def _cup_is_outermost(mask: np.ndarray) -> bool:
    """True for a swapped rim and cup, or a disc given as cup. A real cup reaches the disc's edge only in places."""
    outside = mask == BACKGROUND
    edge = np.maximum(mask[:, 1:], mask[:, :-1])[outside[:, 1:] != outside[:, :-1]]
    return np.count_nonzero(edge == CUP) > 0.9 * edge.size


def read_mask(path: str | Path, shape: tuple[int, int]) -> np.ndarray:
    """A mask in our coding, from ours or REFUGE's. A disc alone comes back as rim."""
    pixels, values, background = _read_values(path, shape)
    mask = None
    if background == 0 and values[-1] <= CUP:
        mask = pixels
    elif background == 0 and values == [0, 255]:
        mask = pixels // 255
    elif background == 255 and values in ([0, 128, 255], [128, 255]):
        mask = (pixels < 255).astype(np.uint8) + (pixels == 0)
    if mask is not None and not _cup_is_outermost(mask):
        return mask
    raise InputError(
        f"has the values {values[:8]} with {background} around them; use 0 background, 1 rim, 2 cup inside it, "
        "or REFUGE's 255 background, 128 rim, 0 cup, or list a file for each region in the columns disc and cup",
        path,
    )


def read_region(path: str | Path, shape: tuple[int, int]) -> np.ndarray:
    """One region on a background of 0: drawn in one value, or a soft map, in which three of four experts count."""
    pixels, values, background = _read_values(path, shape)
    if background == 0 and len(values) <= 2:
        return pixels > 0
    if background == 0 and set(values) <= SOFT_MAP and values != [0, 128, 255]:  # that may be rim and cup
        return pixels >= THREE_OF_FOUR
    raise InputError(
        f"has the values {values[:8]} with {background} around them; a disc or cup file is 0 around one other value, "
        f"or a DRISHTI-GS soft map of {sorted(SOFT_MAP)}",
        path,
    )


def read_label(files: Mapping[str, Path], shape: tuple[int, int]) -> np.ndarray:
    """From the `mask` or else the `disc`, and any `cup`."""
    if "mask" in files:
        label = read_mask(files["mask"], shape)
    elif "disc" in files:
        label = read_region(files["disc"], shape).astype(np.uint8)
    else:
        raise InputError("needs its disc, in the column disc", files["cup"])
    return with_cup(label, files["cup"]) if "cup" in files else label


def with_cup(label: np.ndarray, path: Path) -> np.ndarray:
    """The label's disc with this cup in it."""
    cup = read_region(path, (label.shape[0], label.shape[1]))
    if np.count_nonzero(cup & (label == BACKGROUND)) > 0.1 * np.count_nonzero(cup):
        raise InputError("lies outside its disc; are the columns disc and cup swapped?", path)
    label = np.where(label == BACKGROUND, BACKGROUND, np.where(cup, CUP, RIM)).astype(np.uint8)
    if _cup_is_outermost(label):
        raise InputError("fills its disc and leaves no rim; is the disc's file given as the cup?", path)
    return label


def checked_mask(labels: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """An array in our coding, as 8 bits."""
    if labels.shape != shape or not np.isin(labels, (BACKGROUND, RIM, CUP)).all() or labels.all():
        raise InputError(f"a mask needs the photograph's shape, {shape}, and 0 background, 1 rim and 2 cup")
    if _cup_is_outermost(mask := labels.astype(np.uint8)):
        raise InputError("the mask's cup leaves no rim; use 1 for the rim, and 2 for the cup inside it")
    return mask
