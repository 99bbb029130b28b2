"""A scan, its outline, and the result."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from PIL import Image

from eyebundles.core.errors import InputError
from eyebundles.core.findings import Finding
from eyebundles.core.prediction import Measures, Prediction
from eyebundles.oct.inference.surfaces import Surfaces
from eyebundles.oct.io.layout import Layout
from eyebundles.oct.measures.drusen import label_volume
from eyebundles.oct.measures.fovea import Fovea
from eyebundles.oct.measures.placement import Placement


@dataclass(frozen=True, eq=False)
class Scan:
    voxels: np.ndarray  # (B-scans, rows, A-scans), on the display scale
    layout: Layout
    placement: Placement = field(default_factory=Placement)  # as the user gave it
    findings: tuple[Finding, ...] = ()


@dataclass(frozen=True, eq=False)
class Outline:
    """Surfaces on the scan's grid, whoever drew them, and what is known of their quality."""

    surfaces: Surfaces
    findings: tuple[Finding, ...] = ()
    spread: np.ndarray | None = None  # between the quartiles of each surface's position, in the network's rows
    fluid: np.ndarray | None = None  # the rows that hold any, in each of the network's columns
    has_lines: bool = True  # else `rpe` and `bm` only enclose the drusen


@dataclass(frozen=True, kw_only=True)
class DrusenMeasures(Measures):
    drusen_volume_mm3: float | None = None
    drusen_ascan_share: float | None = None
    retina_ascan_share: float | None = None
    bscans: int | None = None
    ascan_spacing_um: float | None = None
    depth_spacing_um: float | None = None
    bscan_spacing_um: float | None = None
    drusen_cube_root_volume_mm: float | None = None
    drusen_area_mm2: float | None = None
    drusen_square_root_area_mm: float | None = None
    drusen_max_height_um: float | None = None
    drusen_mean_height_um: float | None = None
    drusen_count: int | None = None
    small_drusen_count: int | None = None
    medium_drusen_count: int | None = None
    large_drusen_count: int | None = None
    thickness_um: float | None = None
    central_thickness_um: float | None = None
    circle_3mm_drusen_volume_mm3: float | None = None
    circle_3mm_drusen_area_mm2: float | None = None
    circle_3mm_covered_share: float | None = None
    circle_5mm_drusen_volume_mm3: float | None = None
    circle_5mm_drusen_area_mm2: float | None = None
    circle_5mm_covered_share: float | None = None
    fovea_ascan: float | None = None
    fovea_bscan: float | None = None
    fovea_source: Literal["scan", "given"] | None = None
    side: Literal["right", "left"] | None = None
    first_bscan: Literal["superior", "inferior"] | None = None
    device: str | None = None


@dataclass(frozen=True, kw_only=True)
class DrusenPrediction(DrusenMeasures, Prediction):
    """The result for one scan, with the measures of `results.csv` as attributes.

    Attributes:
        surfaces: `ilm`, `rpe` and `bm`, each the row in every (B-scan, A-scan), and NaN where absent.
        drusen_height: in pixels, for every (B-scan, A-scan); 0 outside drusen.
        regions: a row for each circle and ETDRS field; none without a fovea.
        single_drusen: a row for each druse.

    >>> from eyebundles import DrusenModel, make_phantom
    >>> phantom = make_phantom((5, 256, 384), (11.5, 3.9, 500))
    >>> scan = DrusenModel.load().predict(phantom.voxels, spacing=(11.5, 3.9, 500))
    >>> scan.surfaces.bm.shape, scan.mask.shape, scan.plot().mode
    ((5, 384), (5, 256, 384), 'RGB')
    """

    surfaces: Surfaces | None = field(default=None, repr=False, compare=False)
    drusen_height: np.ndarray | None = field(default=None, repr=False, compare=False)
    regions: list[dict[str, Any]] | None = field(default=None, repr=False, compare=False)
    single_drusen: list[dict[str, Any]] | None = field(default=None, repr=False, compare=False)
    scan: Scan | None = field(default=None, repr=False, compare=False)
    outline: Outline | None = field(default=None, repr=False, compare=False)
    row_um: float | None = field(
        default=None, repr=False, compare=False
    )  # the depth spacing that the rule used: if unknown, the network's

    @property
    def fovea(self) -> Fovea | None:
        return (
            None if self.fovea_ascan is None or self.fovea_bscan is None else Fovea(self.fovea_ascan, self.fovea_bscan)
        )

    @property
    def mask(self) -> np.ndarray | None:
        """(B-scans, rows, A-scans): 0 background, 1 retina, 2 RPE, 3 drusen. It is drawn anew each time."""
        if self.surfaces is None or self.drusen_height is None or self.scan is None:
            return None
        return label_volume(self.surfaces, self.drusen_height, self.scan.layout.shape[1])

    def plot(self, bscan: int | None = None) -> Image.Image:
        """The overlay: a B-scan with its lines and, for a volume, maps of drusen and thickness. A notebook shows it.

        Args:
            bscan: counted from 0; by default the one with the most drusen.
        """
        from eyebundles.oct.io.overlays import draw_overlay

        if self.surfaces is None:
            raise InputError(f"there is no outline to draw: {self.message}")
        return draw_overlay(self, bscan)
