"""What a file's header says of a scan, and the limits that it is held to before any voxel is read."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from eyebundles.core.errors import InputError
from eyebundles.core.findings import Finding
from eyebundles.oct.io.stated_spacing import StatedSpacing
from eyebundles.oct.measures.spacing import Spacing

MAX_VOXELS = 2_000_000_000
BSCAN_SIDES_PX = (64, 8192)
MAX_TILT_DEG = 15  # of a B-scan that counts as horizontal; posterior pole scans lean by about 7


@dataclass(frozen=True)
class Layout:
    """How a scan lay in its file, so that outputs can be written the same way, and how it lay on the eye."""

    shape: tuple[int, int, int]  # B-scans, rows, A-scans
    spacing: Spacing = field(default_factory=Spacing)
    axes: tuple[int, ...] = (2, 1, 0)  # the file's axes that hold B-scans, rows and A-scans
    header: Any = None  # the input's geometry as a NIfTI header, if it has one
    spacing_is_given: bool = False  # by the user, in place of the file's
    side: str | None = None
    device: str | None = None
    first_bscan: str | None = None
    left_to_right: bool | None = None  # whether B-scans run as a fundus photograph's rows do, if the file says
    is_separate_line: bool = False  # one of several in a radial or cross scan
    stated: StatedSpacing = field(default_factory=StatedSpacing)  # the file's own spacing
    findings: tuple[Finding, ...] = ()  # about the file; those about its spacing join them in `with_given`

    def stating(self, stated: StatedSpacing) -> Layout:
        return replace(self, spacing=stated.spacing, stated=stated)

    def with_given(self, given: Mapping[str, float]) -> Layout:
        """With the axes of Spacing that a user gives, and all that is then to be said of the spacing."""
        spacing, findings = self.stated.with_given(given)
        return replace(self, spacing=spacing, spacing_is_given=bool(given), findings=(*self.findings, *findings))


@dataclass(frozen=True)
class StoredScan:
    """A scan that has been found and not yet read. `load` takes B-scans, and gives them with their layout."""

    bscans: int
    load: Callable[[slice], tuple[np.ndarray, Layout]]
    is_raster: bool = True  # else its B-scans are separate lines, as in a radial scan
    files: tuple[Path, ...] = ()  # that hold its voxels, apart from the file that was opened

    @classmethod
    def of(cls, layout: Layout, voxels: Callable[[slice], np.ndarray], **options: Any) -> StoredScan:
        """For a header that states the whole layout."""

        def load(bscans: slice) -> tuple[np.ndarray, Layout]:
            check_size(*layout.shape)
            scan = voxels(bscans)
            if scan.shape != (len(range(layout.shape[0])[bscans]), *layout.shape[1:]):
                raise InputError(
                    "cannot be read: its B-scans do not have the number or size that its header states",
                    code="unreadable",
                )
            return scan, replace(layout, shape=scan.shape)

        return cls(layout.shape[0], load, **options)

    @classmethod
    def unreadable(cls, reason: str) -> StoredScan:
        """It keeps its number in the file, and gets a failed row."""

        def load(_: slice) -> tuple[np.ndarray, Layout]:
            raise InputError(reason)

        return cls(1, load)


def check_size(bscans: int, rows: int, ascans: int) -> None:
    low, high = BSCAN_SIDES_PX
    if not (low <= rows <= high and low <= ascans <= high):
        raise InputError(f"B-scans are {ascans} x {rows} pixels; each side must be {low} to {high}")
    check_voxel_count((bscans, rows, ascans))


def check_voxel_count(shape: tuple[int, ...]) -> None:
    if math.prod(shape) > MAX_VOXELS:
        raise InputError(f"too large: {' x '.join(map(str, shape))} voxels; the limit is {MAX_VOXELS:,}")


@dataclass(frozen=True)
class Raster:
    """Parallel, evenly spaced B-scans."""

    step: float  # at right angles to them, in the unit of their positions
    left_to_right: bool
    first_bscan: str | None

    @classmethod
    def of(cls, ends: Any) -> Raster | None:
        """From (B-scans, start and end, x and y) on an upright picture of the fundus; None for any other pattern.

        >>> Raster.of([[(0, y), (6, y)] for y in (5, 4.5, 4)])
        Raster(step=0.5, left_to_right=True, first_bscan='inferior')
        """
        places = np.asarray(ends, float) @ [1, 1j]
        along = np.mean(places[:, 1] - places[:, 0])
        if len(places) < 2 or not abs(along) > 0:
            return None
        shift = np.mean(places[-1] - places[0]) / (len(places) - 1)
        step = abs((shift / along).imag * abs(along))
        even = places[0] + shift * np.arange(len(places))[:, None]
        if not step > 0 or np.abs(places - even).max() > max(0.35 * step, 0.002 * abs(along)):  # positions are rounded
            return None
        if abs(np.angle(along, deg=True)) > MAX_TILT_DEG:
            return cls(float(step), False, None)
        return cls(float(step), True, "superior" if shift.imag > 0 else "inferior")

    def placed(self, layout: Layout) -> Layout:
        return replace(layout, left_to_right=self.left_to_right, first_bscan=self.first_bscan)
