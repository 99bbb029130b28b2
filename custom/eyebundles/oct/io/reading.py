"""OCT scans from files. Every array leaves here as (B-scans, rows, A-scans), in the file's own order."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np

from eyebundles.core.errors import InputError, reading
from eyebundles.core.findings import note
from eyebundles.io.dicom import DICOM_SUFFIXES
from eyebundles.io.images import format_suffix, raise_lack_of_memory
from eyebundles.io.inputs import Contents
from eyebundles.io.quiet import quietly
from eyebundles.oct.io.brightness import on_display_scale
from eyebundles.oct.io.formats.pictures import read_pictures
from eyebundles.oct.io.layout import Layout, StoredScan

SEPARATE_LINES = note("separate_lines", "the file's B-scans are not one evenly spaced raster, so each has a row")
OPENERS = {  # imported on use, as some are slow to import
    **dict.fromkeys((".nii", ".nii.gz"), "grids.open_nifti"),
    **dict.fromkeys((".nrrd", ".nhdr", ".mha", ".mhd"), "grids.open_itk"),
    **dict.fromkeys(DICOM_SUFFIXES, "dicom.open_dicom"),
    **dict.fromkeys((".fda", ".fds"), "topcon.open_topcon"),
    **{f".{name}": f"heidelberg.open_{name}" for name in ("vol", "xml", "e2e")},
    ".img": "zeiss.open_img",
    ".mat": "duke.open_duke",
}


def scan_contents(path: Path) -> Contents:
    """From the header alone."""
    if format_suffix(path) not in OPENERS:
        return Contents()
    with _decoding(path):
        parts = _parts(path)
    return Contents(len(parts), tuple(dict.fromkeys(file for scan, _ in parts for file in scan.files)))


def read_scan(source: str | Path | list[Path], number: int | None = None) -> tuple[np.ndarray, Layout]:
    """A file, or a list of image files that form one volume. `number` picks one of a file's scans, from 1."""
    paths = source if isinstance(source, list) else [Path(source)]
    if format_suffix(paths[0]) not in OPENERS:
        voxels = read_pictures(paths, name_files=len(paths) > 1)
        return on_display_scale(voxels), Layout(voxels.shape)
    with _decoding(paths[0]):
        parts = _parts(paths[0])
        if (number is None and len(parts) > 1) or number not in (None, *range(1, len(parts) + 1)):
            raise InputError(f"holds {len(parts)} scans, and one is needed here: give its scan_in_file, from 1")
        scan, bscans = parts[(number or 1) - 1]
        voxels, layout = scan.load(bscans)
    if bscans != slice(None):
        layout = replace(layout, is_separate_line=True, findings=(SEPARATE_LINES, *layout.findings))
    return on_display_scale(voxels), layout


def _parts(path: Path) -> list[tuple[StoredScan, slice]]:
    module, function = OPENERS[format_suffix(path)].split(".")
    parts: list[tuple[StoredScan, slice]] = []
    for scan in getattr(import_module(f"eyebundles.oct.io.formats.{module}"), function)(path):
        is_whole = scan.is_raster or scan.bscans == 1
        parts += [(scan, slice(None))] if is_whole else [(scan, slice(n, n + 1)) for n in range(scan.bscans)]
    if not parts:
        raise InputError("holds no OCT scan")
    return parts


@contextmanager
def _decoding(path: Path) -> Iterator[None]:
    """A parser's own message can quote the header, and so the patient."""
    with reading(path), quietly():
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            raise_lack_of_memory(error)
            if isinstance(error, OSError) and error.strerror:
                raise
            raise InputError(
                f"cannot be read: damaged, cut short, or not a {format_suffix(path)} file", code="unreadable"
            ) from None
