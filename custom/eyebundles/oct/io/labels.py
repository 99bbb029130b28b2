"""Lines from files: surfaces, the label volume that we write, or a Duke file's."""

from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from nibabel.orientations import ornt_transform

from eyebundles.core.errors import InputError
from eyebundles.io.segmentations import GRID_SUFFIXES, read_labels
from eyebundles.oct.inference.surfaces import SURFACE_NAMES, Surfaces, region_edges
from eyebundles.oct.io.formats.duke import read_duke_lines
from eyebundles.oct.io.formats.grids import NIFTI_SUFFIXES, nifti_header
from eyebundles.oct.io.layout import Layout
from eyebundles.oct.measures.drusen import BACKGROUND, DRUSEN, RETINA, RPE, DrusenRule
from eyebundles.oct.measures.spacing import Spacing

SEGMENTS = {"retina": RETINA, "rpe": RPE, "drusen": DRUSEN}


def read_checked_surfaces(path: Path, layout: Layout) -> Surfaces:
    """From an `.npz` or a Duke file, if they fit the scan."""
    is_duke = path.suffix.lower() == ".mat"
    return checked_surfaces(read_duke_lines(path) if is_duke else read_surfaces(path, layout.shape[::2]), layout)


def checked_surfaces(surfaces: Surfaces, layout: Layout) -> Surfaces:
    bscans, depth, ascans = layout.shape
    for name, line in vars(surfaces).items():
        if line.shape != (bscans, ascans):
            raise InputError(f"{name} has shape {line.shape}; the scan has {bscans, ascans} (B-scans, A-scans)")
        if np.any(np.abs(line - depth / 2) > depth):
            raise InputError(f"{name} lies far outside the scan's {depth} rows; give rows, and NaN for unlabelled")
    return surfaces


def read_surfaces(path: Path, shape: tuple[int, ...]) -> Surfaces:
    """From an `.npz` of any of `ilm`, `rpe` and `bm`. A missing one is all NaN, of `shape`."""
    if path.suffix.lower() != ".npz":
        raise InputError("a label is surfaces in an .npz file, or a label volume in NIfTI, NRRD or MetaImage")
    with np.load(path, allow_pickle=False) as archive:
        lines = {name: np.atleast_2d(archive[name]).astype(np.float32) for name in SURFACE_NAMES if name in archive}
        if not lines:
            raise InputError(f"holds {list(archive)}, but none of {', '.join(SURFACE_NAMES)}")
    return Surfaces(*(lines.get(name, np.full(shape, np.nan, np.float32)) for name in SURFACE_NAMES))


def read_no_retina(path: Path | None, layout: Layout) -> np.ndarray:
    """The A-scans that an `.npz` marks as having no surfaces. A line's NaN only says that nobody drew it."""
    marks = np.zeros(layout.shape[::2], bool)
    if path is None or path.suffix.lower() != ".npz":
        return marks
    with np.load(path, allow_pickle=False) as archive:
        given = np.atleast_2d(archive.get("no_retina", marks))
    if given.shape != marks.shape or not np.isin(given, (0, 1)).all():
        raise InputError(f"no_retina must be true or false for each of {marks.shape} (B-scans, A-scans)")
    return given.astype(bool)


def read_label_volume(path: Path, layout: Layout) -> tuple[np.ndarray, Spacing]:
    """(B-scans, rows, A-scans) and any depth spacing, from a file that lies as the mask of this scan does."""
    expected = tuple(layout.shape[index] for index in np.argsort(layout.axes))
    image = _label_image(path, expected, layout)
    if (*image.shape, 1)[:3] != expected or np.prod(image.shape) != np.prod(expected):
        raise InputError(f"the label volume has shape {image.shape}; the scan's mask has {expected}")
    if layout.header is not None and all(any(_codes(header)) for header in (image.header, layout.header)):
        ours, theirs = (nibabel.aff2axcodes(header.get_best_affine()) for header in (layout.header, image.header))
        if ours != theirs:
            raise InputError(f"the label volume's axes point to {''.join(theirs)}, and the scan's to {''.join(ours)}")
    labels = np.asarray(image.dataobj).reshape(expected).transpose(layout.axes)
    values = np.unique(labels).tolist()
    if not {RPE} <= set(values) <= {BACKGROUND, RETINA, RPE, DRUSEN}:
        raise InputError(f"the label volume holds {values[:8]}; use 0 background, 1 retina, 2 RPE and 3 drusen")
    spacing = Spacing(depth_um=float(image.header["pixdim"][1 + layout.axes[1]]) * 1000)  # we write mm
    return labels, spacing if spacing.is_plausible() else Spacing()


def _label_image(path: Path, size: tuple[int, ...], layout: Layout) -> Any:
    if path.name.lower().endswith(NIFTI_SUFFIXES):
        return nibabel.load(path, mmap=False)
    if not path.name.lower().endswith(GRID_SUFFIXES):
        raise InputError(f"a scan's mask is a label volume: use {', '.join(GRID_SUFFIXES)}")
    labels, reader = read_labels(path, size, SEGMENTS)
    steps = np.reshape(reader.GetDirection(), (reader.GetDimension(), -1)) * reader.GetSpacing()
    if np.array_equal(steps, np.eye(len(steps))):  # ITK's stand-in where a file states no geometry
        return nibabel.Nifti1Image(labels, None, dtype=np.uint8)
    affine = nifti_header(labels.shape, steps[:3, :3], reader.GetOrigin()[:3]).get_best_affine()
    image = nibabel.Nifti1Image(labels, affine, dtype=np.uint8)
    if layout.header is None or not any(_codes(layout.header)):
        return image
    # Slicer reverses the slices of a left-handed volume, and states that in the file.
    theirs, ours = map(nibabel.io_orientation, (affine, layout.header.get_best_affine()))
    return image.as_reoriented(ornt_transform(theirs, ours))


def _codes(header: Any) -> tuple[int, int]:
    """Both are 0 in a file that states no orientation."""
    return int(header["qform_code"]), int(header["sform_code"])


def surfaces_of_labels(labels: np.ndarray, rule: DrusenRule, row_um: float) -> Surfaces:
    """Inverts `label_volume`, to half a pixel. A-scans without RPE or drusen, or with retina under them, are NaN.

    A grader corrects the drusen, seldom the band above them, so where the two disagree the drusen place the RPE.
    """
    ilm, retina_bottom = region_edges(labels == RETINA).astype(np.float32)
    outer = region_edges(labels >= RPE).astype(np.float32)
    rpe, bm = np.where(retina_bottom > outer[1], np.nan, outer)
    offset = rule.outer_rpe_offset_um / row_um
    under_druse = region_edges(labels == DRUSEN)[0].astype(np.float32) - offset
    erased = np.isnan(under_druse) & (bm - rpe > offset + rule.min_height_um / row_um + 1)
    rpe = np.where(np.abs(under_druse - rpe) > 1, under_druse, np.where(erased, bm - offset, rpe))
    return Surfaces(np.minimum(ilm, rpe), rpe, bm)
