"""The files of a finished scan."""

import io
from pathlib import Path

import nibabel
import numpy as np
from isal import igzip

from eyebundles.core.case import Case
from eyebundles.io.cells import write_cells
from eyebundles.oct.io.formats.grids import UNITS_UM
from eyebundles.oct.io.layout import Layout
from eyebundles.oct.measures import regions, single_drusen
from eyebundles.oct.measures.drusen import label_volume


def write_surfaces(case: Case, stem: Path) -> Path:
    path = Path(f"{stem}.npz")
    np.savez(path, **vars(case["pred"]), drusen_height=case["drusen_height"])
    return path


def write_drusen(case: Case, stem: Path) -> Path:
    path = Path(f"{stem}.csv")
    write_cells(path, case["drusen"], columns=single_drusen.COLUMNS)
    return path


def write_regions(case: Case, stem: Path) -> Path | None:
    if not case["regions"]:
        return None
    path = Path(f"{stem}.csv")
    write_cells(path, case["regions"], columns=regions.COLUMNS)
    return path


def write_mask(case: Case, stem: Path) -> Path:
    path = Path(f"{stem}.nii.gz")
    # No name or time, so that equal masks are equal files. The buffer joins a single B-scan's many small writes.
    with path.open("wb") as file, io.BufferedWriter(igzip.GzipFile("", "wb", 1, file, mtime=0), 1 << 18) as stream:
        mask_image(case).to_stream(stream)
    return path


def mask_image(case: Case) -> nibabel.Nifti1Image:
    layout = case["layout"]
    labels = label_volume(case["pred"], case["drusen_height"], layout.shape[1]).transpose(np.argsort(layout.axes))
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
