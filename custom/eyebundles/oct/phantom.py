"""A synthetic OCT volume of known geometry. No shipped weights were trained on it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import nibabel
import numpy as np
from scipy import ndimage

from eyebundles.oct.inference.surfaces import Surfaces

OUTER_RPE_UM = 15.0  # below the `rpe` line; where there is no druse, BM is there too


@dataclass(frozen=True)
class Dome:
    """A druse shaped as a paraboloid, placed from the scan's centre."""

    x_um: float
    y_um: float
    radius_um: float
    height_um: float

    @property
    def volume_mm3(self) -> float:
        return math.pi * self.radius_um**2 * self.height_um / 2 / 1e9


DOMES = (Dome(-1300, -500, 420, 85), Dome(250, 600, 520, 110), Dome(1500, -300, 300, 60), Dome(-300, -900, 220, 45))


@dataclass(frozen=True)
class Phantom:
    voxels: np.ndarray  # 8-bit (B-scans, rows, A-scans)
    spacing_um: tuple[float, float, float]  # A-scan, depth, B-scan
    surfaces: Surfaces
    drusen_volume_mm3: float  # analytic; it assumes that the domes lie apart and inside the scan

    def save(self, path: str | Path) -> None:
        """As NIfTI with axes (A-scan, depth, B-scan)."""
        image = nibabel.Nifti1Image(self.voxels.T, np.diag([*np.divide(self.spacing_um, 1000), 1]))
        image.header.set_xyzt_units("mm")
        image.header["descrip"] = b"synthetic phantom, not an eye"
        nibabel.save(image, path)


def make_phantom(
    shape: tuple[int, int, int] = (49, 320, 512),
    spacing_um: tuple[float, float, float] = (11.5, 3.9, 60.0),
    domes: Sequence[Dome] = DOMES,
    seed: int = 0,
) -> Phantom:
    """A curved, layered retina with a foveal pit, drusen and speckle, of `shape` (B-scans, rows, A-scans)."""
    bscans, rows, ascans = shape
    ascan_um, depth_um, bscan_um = spacing_um
    x = (np.arange(ascans) - (ascans - 1) / 2) * ascan_um
    y = (np.arange(bscans)[:, None] - (bscans - 1) / 2) * bscan_um
    lift = np.zeros((bscans, ascans))
    for dome in domes:
        lift += dome.height_um * np.clip(1 - ((x - dome.x_um) ** 2 + (y - dome.y_um) ** 2) / dome.radius_um**2, 0, None)
    bm = 0.6 * rows * depth_um - 1.1e-5 * (x**2 + y**2) + 0.012 * x
    rpe = bm - OUTER_RPE_UM - lift
    ilm = bm - 310 + 95 * np.exp(-(x**2 + y**2) / (2 * 420**2)) - 0.3 * ndimage.gaussian_filter1d(lift, 150 / ascan_um)

    random, depth = np.random.default_rng(seed), np.arange(rows)[:, None] * depth_um
    voxels = np.stack([_draw_bscan(depth, *lines, random) for lines in zip(ilm, rpe, bm, strict=True)])
    surfaces = Surfaces(ilm / depth_um, rpe / depth_um, bm / depth_um)
    return Phantom(voxels, spacing_um, surfaces, sum(dome.volume_mm3 for dome in domes))


def _draw_bscan(
    depth: np.ndarray, ilm: np.ndarray, rpe: np.ndarray, bm: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    inner = np.clip(bm - ilm - 205, 4, None)  # the inner layers thin out in the pit
    layer_tops = [
        (ilm, 0.68),  # nerve fibres
        (ilm + 0.16 * inner, 0.42),  # ganglion cells
        (ilm + 0.48 * inner, 0.52),  # inner plexiform
        (ilm + 0.78 * inner, 0.33),  # inner nuclear
        (ilm + 1.08 * inner, 0.48),  # outer plexiform
        (ilm + 1.3 * inner, 0.24),  # outer nuclear
        (rpe - 68, 0.45),  # external limiting membrane
        (rpe - 60, 0.3),
        (rpe - 48, 0.8),  # ellipsoid zone
        (rpe - 33, 0.5),
        (rpe - 16, 0.9),  # RPE
        (rpe + OUTER_RPE_UM - 4, 0.45),  # druse
        (bm - 6, np.where(bm - rpe > 25, 0.62, 0.85)),  # BM
        (bm + 1, 0.46),  # choroid
    ]
    image = np.full((len(depth), len(bm)), 0.07)
    for top, brightness in layer_tops:
        image += (brightness - image) * np.clip((depth - top) / 6 + 0.5, 0, 1)
    below = np.clip(depth - bm, 0, None)
    vessels = ndimage.gaussian_filter(random.standard_normal(image.shape), 3)
    image *= np.exp(-below / 330) * (1 + 0.22 * np.clip(below / 40, 0, 1) * vessels / vessels.std())
    image += ndimage.gaussian_filter(random.standard_normal(image.shape), 0.6) * (0.06 + 0.1 * image)
    return (image.clip(0, 1) * 255).astype(np.uint8)
