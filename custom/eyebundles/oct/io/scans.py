"""A Scan from whatever a user has: files, a folder, an array or a picture."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from eyebundles.core.errors import InputError
from eyebundles.core.findings import doubt
from eyebundles.core.tensors import aligned, as_array, is_from_stock_reader
from eyebundles.oct.io.brightness import on_display_scale
from eyebundles.oct.io.continuity import continuity_doubts
from eyebundles.oct.io.formats.pictures import grey
from eyebundles.oct.io.layout import Layout, check_size
from eyebundles.oct.io.reading import read_scan
from eyebundles.oct.io.stack import stack_doubts, stack_files
from eyebundles.oct.types import Scan


def open_scan(image: Any, number: int | None, spacing: Mapping[str, float]) -> Scan:
    """`number` picks one of a file's scans, and `spacing` holds the axes that the user gives."""
    if isinstance(image, str | os.PathLike) and Path(image).is_dir():
        image = stack_files(Path(image))
    files = image if isinstance(image, list) and all(isinstance(item, Path) for item in image) else []
    findings = [doubt("stack_names", text) for text in stack_doubts(files)] if files else []
    if is_from_stock_reader(image):
        voxels, layout = read_scan(image.meta["filename_or_obj"], number)
        voxels = on_display_scale(aligned(image, voxels))
    elif files or isinstance(image, str | os.PathLike):
        voxels, layout = read_scan(files or Path(image), number)
    else:
        voxels, layout = _from_memory(image)
    if number not in (None, 1) and not isinstance(image, str | os.PathLike):
        raise InputError(f"scan_in_file is {number}, and this is one scan")
    layout = layout.with_given(spacing)
    if layout.device is None:  # a device's own file keeps its scans apart
        names = [path.name for path in files] if len(files) > 1 else [f"B-scan {n + 1}" for n in range(len(voxels))]
        findings += [doubt("not_one_scan", text) for text in continuity_doubts(voxels, names)]
    return Scan(voxels, layout, findings=(*findings, *layout.findings))


def _from_memory(image: Any) -> tuple[np.ndarray, Layout]:
    voxels = grey(image) if isinstance(image, Image.Image) else as_array(image)
    if voxels.ndim not in (2, 3) or voxels.dtype.kind not in "uif":
        raise InputError(f"an array needs (B-scans, rows, A-scans) or (rows, A-scans) numbers, and has {voxels.shape}")
    voxels = voxels if voxels.ndim == 3 else voxels[None]
    check_size(*voxels.shape)
    return on_display_scale(voxels), Layout(voxels.shape)
