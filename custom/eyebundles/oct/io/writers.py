"""The files of a scan's result. Each is written at `stem` plus its suffix."""

import io
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from isal import igzip

from eyebundles.io.cells import write_cells
from eyebundles.oct.io.formats.grids import UNITS_UM
from eyebundles.oct.io.layout import Layout
from eyebundles.oct.io.overlays import draw_bscan_sheet
from eyebundles.oct.measures import regions, single_drusen
from eyebundles.oct.types import DrusenPrediction


def write_surfaces(result: DrusenPrediction, stem: Path) -> Path:
    arrays: dict[str, Any] = vars(result.surfaces) | {"drusen_height": result.drusen_height}
    np.savez(path := Path(f"{stem}.npz"), **arrays)
    return path


def write_drusen(result: DrusenPrediction, stem: Path) -> Path:
    write_cells(path := Path(f"{stem}.csv"), result.single_drusen or [], columns=single_drusen.COLUMNS)
    return path


def write_regions(result: DrusenPrediction, stem: Path) -> Path | None:
    if not result.regions:
        return None
    write_cells(path := Path(f"{stem}.csv"), result.regions, columns=regions.COLUMNS)
    return path


def write_overlay(result: DrusenPrediction, stem: Path) -> Path:
    result.plot().save(path := Path(f"{stem}.jpg"), quality=90, subsampling=0)
    return path


def write_bscan_sheet(result: DrusenPrediction, stem: Path) -> Path | None:
    if result.bscans == 1:
        return None
    draw_bscan_sheet(result).save(path := Path(f"{stem}.jpg"), quality=85, subsampling=0)
    return path


def write_mask(result: DrusenPrediction, stem: Path) -> Path:
    path = Path(f"{stem}.nii.gz")
    # No name or time, so that equal masks are equal files. The buffer joins a single B-scan's many small writes.
    with path.open("wb") as file, io.BufferedWriter(igzip.GzipFile("", "wb", 1, file, mtime=0), 1 << 18) as stream:
        mask_image(result).to_stream(stream)
    return path


def mask_image(result: DrusenPrediction) -> nibabel.Nifti1Image:
    """With the input's axes and geometry."""
    mask, scan = result.mask, result.scan
    assert mask is not None and scan
    labels, layout = mask.transpose(np.argsort(scan.layout.axes).tolist()), scan.layout
    if layout.header is not None:
        labels = labels.reshape(layout.header.get_data_shape())  # which may lack or add axes of length 1
    return nibabel.Nifti1Image(labels, None, _header(layout))


def _header(layout: Layout) -> nibabel.Nifti1Header:
    """The input's geometry and nothing else of its header, whose text fields may name the patient."""
    header = nibabel.Nifti1Header()
    header.set_data_dtype(np.uint8)
    header.set_intent("label")
    affine = np.eye(4)
    if (source := layout.header) is not None:
        header.set_qform(*source.get_qform(coded=True))
        header.set_sform(*source.get_sform(coded=True))
        header["pixdim"][1:4], header["xyzt_units"] = source["pixdim"][1:4], source["xyzt_units"]
        affine = source.get_best_affine()
        affine[:3] *= UNITS_UM[source.get_xyzt_units()[0]][0] / 1000
    if layout.spacing_is_given or (source is None and layout.spacing.depth_um):
        # The directions and origin stay the input's.
        spacings_um = (layout.spacing.bscan_um, layout.spacing.depth_um, layout.spacing.ascan_um)
        zooms_mm = [(spacings_um[index] or 1000) / 1000 for index in np.argsort(layout.axes)]  # 1 stands for unknown
        affine[:3, :3] *= zooms_mm / nibabel.affines.voxel_sizes(affine)
        header.set_qform(affine, "aligned")
        header.set_sform(affine, "aligned")
        header.set_xyzt_units("mm")
    return header
