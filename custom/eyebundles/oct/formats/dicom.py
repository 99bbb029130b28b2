"""Ophthalmic tomography in DICOM, with the spacing of its functional groups."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from eyebundles.dicom import frame_count, read_header, read_pixels, side_of
from eyebundles.errors import InputError
from eyebundles.images import device_name
from eyebundles.oct.formats.grids import nifti_header
from eyebundles.oct.layout import Layout, Raster, StoredScan
from eyebundles.oct.spacing import plausible_spacing


def open_dicom(path: Path) -> list[StoredScan]:
    header = read_header(path)
    if header.get("SamplesPerPixel") != 1 or header.get("Modality") in ("OP", "OPM", "OPTENF", "OPTBSV", "SEG"):
        raise InputError("not an OCT B-scan or volume: the DICOM file holds a photograph, a map or no image")
    count, (depth, ascan) = frame_count(header), _first(header, "PixelMeasures", "PixelSpacing") or (None, None)
    positions = np.array(_of_frames(header, "PlanePosition", "ImagePositionPatient"), float)
    directions = np.array(_of_frames(header, "PlaneOrientation", "ImageOrientationPatient"), float)
    ends = _of_frames(header, "OphthalmicFrameLocation", "ReferenceCoordinates")
    are_lines = len(ends) == count and all(len(end) == 4 for end in ends)  # a circle has a point for each A-scan
    raster = Raster.of([[end[1::-1], end[:-3:-1]] for end in ends]) if are_lines else None  # rows come first
    is_raster = (raster is not None or len(ends) < count) and np.allclose(directions, directions[:1], atol=0.02)

    step, doubt = _first(header, "PixelMeasures", "SpacingBetweenSlices"), None
    if count > 1 and len(positions) == count and np.ptp(positions, axis=0).any():
        shift = (positions[-1] - positions[0]) / (count - 1)
        step = np.linalg.norm(shift)
        is_raster &= np.allclose(np.diff(positions, axis=0), shift, atol=0.35 * step)
    elif count > 1 and not step and (step := _first(header, "PixelMeasures", "SliceThickness")):
        doubt = "the file states no B-scan positions, so its slice thickness was taken for their spacing"

    spacing = plausible_spacing(ascan, depth, step if is_raster else None).for_bscans(count)
    frame_side = {"ImageLaterality": _first(header, "FrameAnatomy", "FrameLaterality")}
    layout = Layout(
        (count, header.Rows, header.Columns),
        spacing,
        side=side_of(header) or side_of(frame_side),
        device=device_name(header.get("Manufacturer"), header.get("ManufacturerModelName")),
        spacing_doubt=doubt if spacing.bscan_um else None,
    )
    if is_raster and spacing.depth_um and len(positions) and len(directions):
        across, down = directions[0].reshape(2, 3)
        normal = np.cross(across, down)
        normal *= np.sign(normal @ (positions[-1] - positions[0])) or 1
        steps = np.transpose([across * ascan, down * depth, normal * (step or 1)])
        layout = replace(layout, header=nifti_header(layout.shape[::-1], steps, positions[0]))
    layout = raster.placed(layout) if raster else layout
    return [StoredScan.of(layout, lambda bscans: read_pixels(path, header)[bscans], is_raster=bool(is_raster))]


def _of_frames(header: Any, group: str, name: str) -> list[Any]:
    """An attribute of each frame, else the one that they share, else the one outside the functional groups."""
    for groups in ("PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence"):
        items = (item for frame in header.get(groups, ()) for item in frame.get(f"{group}Sequence", ())[:1])
        if values := [item.get(name) for item in items if item.get(name)]:
            return values
    return [header.get(name)] if header.get(name) else []


def _first(header: Any, group: str, name: str) -> Any:
    return next(iter(_of_frames(header, group, name)), None)
