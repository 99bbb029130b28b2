"""Ophthalmic tomography in DICOM, with the spacing of its functional groups."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from eyebundles.core.errors import InputError
from eyebundles.io.dicom import frame_count, read_header, read_pixels, side_of, stated_values
from eyebundles.io.images import device_name
from eyebundles.oct.io.formats.grids import nifti_header
from eyebundles.oct.io.layout import Layout, Raster, StoredScan
from eyebundles.oct.io.stated_spacing import DEFAULT, StatedSpacing
from eyebundles.oct.measures.spacing import Spacing

# What OCT-Converter 0.7 writes for any scan of a maker, in µm. Its files place no B-scan on the fundus.
PLACEHOLDERS = {
    "Heidelberg": {"ascan_um": 10, "bscan_um": 50},
    "Zeiss": {"ascan_um": 2, "depth_um": 2, "bscan_um": 4},
    "Optovue": {"bscan_um": 20},
}


def open_dicom(path: Path) -> list[StoredScan]:
    header = read_header(path)
    if header.get("SamplesPerPixel") != 1 or header.get("Modality") in ("OP", "OPM", "OPTENF", "OPTBSV", "SEG"):
        raise InputError("not an OCT B-scan or volume: the DICOM file holds a photograph, a map or no image")
    if header.get("PhotometricInterpretation") == "PALETTE COLOR":
        raise InputError("not a greyscale OCT B-scan: the DICOM file has a colour palette")
    count, (depth, ascan) = frame_count(header), _first(header, "PixelMeasures", "PixelSpacing") or (None, None)
    positions = np.array(_of_frames(header, "PlanePosition", "ImagePositionPatient"), float)
    directions = np.array(_of_frames(header, "PlaneOrientation", "ImageOrientationPatient"), float)
    ends = _of_frames(header, "OphthalmicFrameLocation", "ReferenceCoordinates")
    are_lines = len(ends) == count and all(len(end) == 4 for end in ends)  # a circle has a point for each A-scan
    raster = Raster.of([[end[1::-1], end[:-3:-1]] for end in ends]) if are_lines else None  # rows come first
    is_raster = (raster is not None or len(ends) < count) and np.allclose(directions, directions[:1], atol=0.02)

    step, is_thickness = _first(header, "PixelMeasures", "SpacingBetweenSlices"), False
    if count > 1 and len(positions) == count and np.ptp(positions, axis=0).any():
        shift = (positions[-1] - positions[0]) / (count - 1)
        step = np.linalg.norm(shift)
        is_raster &= np.allclose(np.diff(positions, axis=0), shift, atol=0.35 * step)
    elif count > 1 and not step:
        step, is_thickness = _first(header, "PixelMeasures", "SliceThickness"), True

    stated = StatedSpacing.of(ascan, depth, step if is_raster and count > 1 else None)
    has_scale = stated.spacing.depth_um is not None
    for maker, values in PLACEHOLDERS.items():
        if not ends and maker in str(header.get("Manufacturer")):
            stated = stated.without_placeholders(values)
    if is_thickness and stated.spacing.bscan_um:
        doubt = "the file states no B-scan positions, so its slice thickness was taken for their spacing"
        stated = stated.doubted(doubt, ["bscan_um"])
    side, doubts = side_of(header)
    layout = Layout(
        (count, header.Rows, header.Columns),
        side=side,
        device=device_name(header.get("Manufacturer"), header.get("ManufacturerModelName")),
        findings=doubts,
    ).stating(stated.compared(_all_spacings(header)))
    if is_raster and has_scale and ascan and len(positions) and len(directions):
        across, down = directions[0].reshape(2, 3)
        normal = np.cross(across, down)
        normal *= np.sign(normal @ (positions[-1] - positions[0])) or 1
        steps = np.transpose([across * ascan, down * depth, normal * (step or 1)])
        layout = replace(layout, header=nifti_header(layout.shape[::-1], steps, positions[0]))
    layout = raster.placed(layout) if raster else layout
    return [StoredScan.of(layout, lambda bscans: read_pixels(path, header)[bscans], is_raster=bool(is_raster))]


def _of_frames(header: Any, group: str, name: str) -> list[Any]:
    """An attribute of each frame, else the one that they share, else the one outside the functional groups."""
    return next(iter(stated_values(header, group, name)), [])


def _all_spacings(header: Any) -> list[Spacing]:
    def in_um(name: str) -> list[Any]:
        values = (value for values in stated_values(header, "PixelMeasures", name) for value in values)
        return [1000 * np.array(value, float) for value in values if np.any(np.not_equal(value, DEFAULT))]

    pixels = [Spacing(ascan, depth) for depth, ascan in in_um("PixelSpacing")]
    return pixels + [Spacing(bscan_um=abs(step)) for step in in_um("SpacingBetweenSlices")]


def _first(header: Any, group: str, name: str) -> Any:
    return next(iter(_of_frames(header, group, name)), None)
