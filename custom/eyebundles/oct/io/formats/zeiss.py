"""Cirrus cubes in IMG files: bytes without a header, so the file's size and its exported name say all."""

import re
from pathlib import Path

import numpy as np

from eyebundles.core.errors import InputError
from eyebundles.core.sides import SIDES
from eyebundles.oct.io.layout import Layout, StoredScan
from eyebundles.oct.io.stated_spacing import StatedSpacing
from eyebundles.oct.measures.spacing import Spacing

ROWS = 1024
CUBES = {ROWS * ascans * bscans: (bscans, ROWS, ascans) for ascans, bscans in ((512, 128), (200, 200))}
CUBE_UM, DEPTH_UM = 6000, 2000  # of the Macular Cube and Optic Disc Cube protocols


def open_img(path: Path) -> list[StoredScan]:
    """OCT-Converter's reader only reshapes the bytes too, by default to another shape than a cube's."""
    if (shape := CUBES.get(path.stat().st_size)) is None:
        raise InputError("not a Cirrus cube of 512 x 128 or 200 x 200 A-scans; no other IMG file is read")
    bscans, _, ascans = shape
    named = re.search(f"(Macular|Optic.Disc).Cube.{ascans}x{bscans}", path.name, re.IGNORECASE)
    side = re.search(r"_(OD|OS)_sn\d", path.name)
    layout = Layout(shape, side=side and SIDES[side[1]], device="Zeiss Cirrus")
    if named:
        spacing = Spacing(CUBE_UM / ascans, DEPTH_UM / ROWS, CUBE_UM / bscans)
        note = "the file's spacing is that of the protocol in its name, 6 x 6 x 2 mm"
        layout = layout.stating(StatedSpacing(spacing, note=note))
    # B-scans are stored turned by half a circle.
    return [StoredScan.of(layout, lambda part: np.fromfile(path, np.uint8).reshape(shape)[part, ::-1, ::-1])]
