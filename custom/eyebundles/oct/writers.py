"""The files of a finished scan."""

from itertools import accumulate
from pathlib import Path

import nibabel
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from eyebundles.case import Case, status_of
from eyebundles.cells import write_cells
from eyebundles.oct import regions, single_drusen
from eyebundles.oct.enface import draw_maps
from eyebundles.oct.grid import prepare_bscan
from eyebundles.oct.measures import DRUSEN, label_volume
from eyebundles.oct.reading import UNITS_UM, Layout
from eyebundles.oct.surfaces import SURFACE_NAMES, Surfaces

LINE_COLOURS = {"ilm": (0, 200, 255), "rpe": (255, 70, 70), "bm": (0, 255, 120)}
DRUSEN_COLOUR = np.array([255, 200, 0])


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
    layout = case["layout"]
    labels = label_volume(case["pred"], case["drusen_height"], layout.shape[1]).transpose(np.argsort(layout.axes))
    if layout.header is not None:
        labels = labels.reshape(layout.header.get_data_shape())  # which may lack or add axes of length 1
    path = Path(f"{stem}.nii.gz")
    nibabel.save(nibabel.Nifti1Image(labels, None, _header(layout)), path)
    return path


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
    if layout.spacing_is_given:  # the directions and origin stay the input's
        spacings_um = (layout.spacing.bscan_um, layout.spacing.depth_um, layout.spacing.ascan_um)
        zooms_mm = [(spacings_um[index] or 1000) / 1000 for index in np.argsort(layout.axes)]  # 1 stands for unknown
        affine[:3, :3] *= zooms_mm / nibabel.affines.voxel_sizes(affine)
        header.set_qform(affine, "aligned")
        header.set_sform(affine, "aligned")
        header.set_xyzt_units("mm")
    return header


def write_overlay(case: Case, stem: Path) -> Path:
    """The B-scan with the most drusen, or else the middle one, with its surfaces; beside it, the en-face maps."""
    height, bscans = case["drusen_height"], case["layout"].shape[0]
    load = np.nansum(height, 1)
    index = int(load.argmax()) if load.any() else bscans // 2
    shown = slice(index, index + 1)
    picture = _draw_bscan(case["scan"][index], case["pred"].of_bscans(shown), height[shown])
    if bscans > 1:
        panels = [picture, *draw_maps(case, index)]
        picture = Image.new("RGB", (sum(panel.width for panel in panels), max(panel.height for panel in panels)))
        for panel, left in zip(panels, accumulate((panel.width for panel in panels), initial=0), strict=False):
            picture.paste(panel, (left, 0))
    volume = case["result"]["drusen_volume_mm3"]
    caption = f"B-scan {index + 1} of {bscans}   " + ("" if volume is None else f"drusen {volume:.4f} cubic mm   ")
    ImageDraw.Draw(picture).text((6, 3), caption + status_of(case), "white", ImageFont.load_default(15))
    path = Path(f"{stem}.jpg")
    picture.save(path, quality=90, subsampling=0)
    return path


def _draw_bscan(bscan: np.ndarray, surfaces: Surfaces, height: np.ndarray) -> Image.Image:
    pixels = np.repeat(prepare_bscan(bscan, bscan.shape).numpy()[..., None], 3, axis=2)
    drusen = label_volume(surfaces, height, len(bscan))[0] == DRUSEN
    pixels[drusen] = (pixels[drusen] + DRUSEN_COLOUR) // 2
    for name in SURFACE_NAMES:
        line = getattr(surfaces, name)[0]
        (columns,) = np.nonzero(np.isfinite(line))
        pixels[line[columns].round().astype(int), columns] = LINE_COLOURS[name]
    return Image.fromarray(pixels)
