"""OCT scans from files. Every array leaves here as (B-scans, rows, A-scans), in the file's own order."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from PIL import Image, ImageOps

from eyebundles.errors import InputError, reading
from eyebundles.images import open_image, page_count
from eyebundles.oct.spacing import Spacing

NIFTI_SUFFIXES = (".nii", ".nii.gz")
MAX_VOXELS = 2_000_000_000
BSCAN_SIDES_PX = (64, 8192)
UNITS_UM = {"mm": (1e3,), "micron": (1.0,), "meter": (1e6,), "unknown": (1e3, 1.0)}


@dataclass(frozen=True)
class Layout:
    """How a scan lay in its file, so that outputs can be written the same way."""

    shape: tuple[int, int, int]  # B-scans, rows, A-scans
    spacing: Spacing = field(default_factory=Spacing)
    axes: tuple[int, ...] = (2, 1, 0)  # the file's axes that hold B-scans, rows and A-scans
    header: Any = None  # a NIfTI input's
    spacing_is_given: bool = False  # by the user, in place of the file's


def read_scan(source: str | Path | list[Path]) -> tuple[np.ndarray, Layout]:
    """A NIfTI or Duke file, an image file (one B-scan per page) or a list of image files that form one volume."""
    if not isinstance(source, list) and str(source).lower().endswith(NIFTI_SUFFIXES):
        with reading(source):
            return _read_nifti(Path(source))
    if not isinstance(source, list) and str(source).lower().endswith(".mat"):
        from eyebundles.oct.duke import duke_shape, read_duke_volume  # no other scan needs SciPy's readers

        with reading(source):
            rows, ascans, count = duke_shape(Path(source), "images")
            _check_size(count, rows, ascans)
            return read_duke_volume(Path(source)), Layout((count, rows, ascans))
    paths = source if isinstance(source, list) else [Path(source)]
    bscans: list[np.ndarray] = []
    for path in paths:
        try:
            bscans += _read_pages(path, len(paths), bscans[0] if bscans else None)
        except InputError as error:
            raise InputError(f"{path.name}: {error.reason}" if len(paths) > 1 else error.reason, path) from error
    voxels = np.stack(bscans)
    return voxels, Layout(voxels.shape)


def _check_size(bscans: int, rows: int, ascans: int) -> None:
    low, high = BSCAN_SIDES_PX
    if not (low <= rows <= high and low <= ascans <= high):
        raise InputError(f"B-scans are {ascans} x {rows} pixels; each side must be {low} to {high}")
    _check_voxel_count((bscans, rows, ascans))


def _check_voxel_count(shape: tuple[int, ...]) -> None:
    if math.prod(shape) > MAX_VOXELS:
        raise InputError(f"too large: {' x '.join(map(str, shape))} voxels; the limit is {MAX_VOXELS:,}")


def _read_pages(path: Path, file_count: int, first: np.ndarray | None) -> list[np.ndarray]:
    pages = []
    with open_image(path) as image:
        if file_count > 1 and page_count(image) > 1:
            raise InputError("holds several pages, so it cannot be one B-scan of a stack")
        for index in range(page_count(image)):
            image.seek(index)
            _check_size(file_count * page_count(image), image.height, image.width)
            pages.append(_grey(ImageOps.exif_transpose(image)))
            first = pages[0] if first is None else first
            if pages[-1].shape != first.shape:
                sizes = (" x ".join(map(str, page.shape[::-1])) for page in (pages[-1], first))
                raise InputError("a B-scan is {} pixels but the first is {}".format(*sizes))
    return pages


def _grey(image: Image.Image) -> np.ndarray:
    if image.mode in ("L", "I", "F") or image.mode.startswith("I;16"):
        return np.asarray(image)
    if np.mean(np.ptp(np.asarray(image.convert("RGB"))[::4, ::4], axis=-1) > 12) > 0.15:
        raise InputError("not a greyscale OCT B-scan: the image is in colour")
    return np.asarray(image.convert("L"))


def _read_nifti(path: Path) -> tuple[np.ndarray, Layout]:
    image: Any = nibabel.load(path, mmap=False)
    if len(image.shape) < 2 or math.prod(image.shape[3:]) > 1 or image.get_data_dtype().kind not in "uif":
        raise InputError(f"not a greyscale B-scan or volume: shape {image.shape}, type {image.get_data_dtype()}")
    _check_voxel_count(image.shape)
    voxels = np.asarray(image.dataobj).reshape((*image.shape, 1)[:3])
    zooms = [float(zoom) for zoom in image.header["pixdim"][1:4]]
    axes = _find_axes(voxels, zooms)
    voxels = voxels.transpose(axes)
    _check_size(*voxels.shape)

    bscan, depth, ascan = (zooms[axis] for axis in axes)
    candidates = [
        Spacing(ascan * unit_um, depth * unit_um, between_bscans)
        for unit_um in UNITS_UM[image.header.get_xyzt_units()[0]]
        for between_bscans in (bscan * unit_um if len(voxels) > 1 else None, None)
    ]
    return voxels, Layout(voxels.shape, next(filter(Spacing.is_plausible, candidates), Spacing()), axes, image.header)


def _find_axes(voxels: np.ndarray, zooms: list[float]) -> tuple[int, int, int]:
    """Depth is the axis along which mean brightness varies most. B-scans lie along the sparser of the other two."""
    sample = voxels[tuple(slice(None, None, max(1, length // 64)) for length in voxels.shape)]
    sample = np.nan_to_num(sample.astype(np.float32), posinf=0, neginf=0)
    variation = [np.moveaxis(sample, axis, 0).mean((1, 2)).std() for axis in range(3)]
    depth = max(range(3), key=lambda axis: (voxels.shape[axis] >= BSCAN_SIDES_PX[0], variation[axis]))
    ascan, bscan = sorted(
        (axis for axis in range(3) if axis != depth),
        key=lambda axis: (voxels.shape[axis] < BSCAN_SIDES_PX[0], zooms[axis], -voxels.shape[axis]),
    )
    return bscan, depth, ascan
