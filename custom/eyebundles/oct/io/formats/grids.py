"""Voxel grids whose axes may come in any order: NIfTI through nibabel, NRRD and MetaImage through ITK."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from isal import igzip

from eyebundles.core.errors import InputError
from eyebundles.oct.io.formats.checksums import check_compressed_voxels
from eyebundles.oct.io.layout import BSCAN_SIDES_PX, Layout, StoredScan, check_size, check_voxel_count
from eyebundles.oct.io.stated_spacing import StatedSpacing

NIFTI_SUFFIXES = (".nii", ".nii.gz")
UNITS_UM = {"mm": (1e3,), "micron": (1.0,), "meter": (1e6,), "unknown": (1e3, 1.0)}


def open_nifti(path: Path) -> list[StoredScan]:
    def load(_: slice) -> tuple[np.ndarray, Layout]:
        image: Any = nibabel.load(path, mmap=False)
        return _read_grid(image.header, lambda: _nifti_voxels(image, path))

    return [StoredScan(1, load)]


def _nifti_voxels(image: Any, path: Path) -> np.ndarray:
    if path.suffix.lower() != ".gz":
        return np.asarray(image.dataobj)
    with igzip.open(path) as stream:  # twice as fast as nibabel's gzip
        voxels = np.asarray(type(image).from_stream(stream).dataobj)
        stream.read(1)  # the checksum is compared at the end
    return voxels


def open_itk(path: Path) -> list[StoredScan]:
    def load(_: slice) -> tuple[np.ndarray, Layout]:
        import SimpleITK  # slow to import

        reader = SimpleITK.ImageFileReader()
        reader.SetImageIO("NrrdImageIO" if path.suffix.lower() in (".nrrd", ".nhdr") else "MetaImageIO")
        reader.SetFileName(str(path))
        reader.ReadImageInformation()
        size, count = reader.GetSize(), reader.GetDimension()
        if reader.GetNumberOfComponents() > 1:
            raise InputError("not a greyscale B-scan or volume: each voxel has several values")
        check_voxel_count(size)
        check_compressed_voxels(path, files)
        steps = np.reshape(reader.GetDirection(), (count, count)) * reader.GetSpacing()
        header = nifti_header(size, steps[:3, :3], reader.GetOrigin()[:3])
        return _read_grid(header, lambda: SimpleITK.GetArrayFromImage(reader.Execute()).T)

    detached = path.suffix.lower() in (".nhdr", ".mhd")
    names = re.findall(r"(?im)^(?:data ?file:|ElementDataFile *=) *(.+)", path.read_text("utf-8")) if detached else []
    files = tuple(path.parent / name.strip() for name in names)
    return [StoredScan(1, load, files=files)]


def nifti_header(shape: tuple[int, ...], steps: np.ndarray, origin: Any) -> nibabel.Nifti1Header:
    """From each axis's step, as a column, and the origin, in ITK's and DICOM's directions (LPS); NIfTI's are RAS."""
    affine, header = np.eye(4), nibabel.Nifti1Header()
    affine[: len(steps), : len(steps)], affine[: len(origin), 3] = steps, origin
    affine[:2] *= -1
    header.set_data_shape(shape)
    header.set_qform(affine, "scanner")
    header.set_sform(affine, "scanner")
    return header


def _read_grid(header: Any, read: Callable[[], np.ndarray]) -> tuple[np.ndarray, Layout]:
    shape = header.get_data_shape()
    if len(shape) < 2 or math.prod(shape[3:]) > 1 or header.get_data_dtype().kind not in "uif":
        raise InputError(f"not a greyscale B-scan or volume: shape {shape}, type {header.get_data_dtype()}")
    check_voxel_count(shape)
    voxels = read().reshape((*shape, 1)[:3])
    zooms = [float(zoom) for zoom in header["pixdim"][1:4]]
    axes = _find_axes(voxels, zooms)
    voxels = voxels.transpose(axes)
    check_size(*voxels.shape)

    def stated(sizes: Any) -> StatedSpacing:
        bscan, depth, ascan = (sizes[axis] for axis in axes)
        return StatedSpacing.of(ascan, depth, bscan if len(voxels) > 1 else None, UNITS_UM[header.get_xyzt_units()[0]])

    sform = [stated(nibabel.affines.voxel_sizes(header.get_sform())).spacing] if header["sform_code"] else []
    return voxels, Layout(voxels.shape, axes=axes, header=header).stating(stated(zooms).compared(sform))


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
