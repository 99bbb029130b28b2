"""Measures of a disc and cup mask: (rows, columns), 0 background, 1 rim, 2 cup. The disc includes the cup."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

BACKGROUND, RIM, CUP = 0, 1, 2
ANGLES_DEG = np.arange(0, 360, 5)  # clockwise from the top of the photograph


def vertical_diameter_px(region: np.ndarray) -> int:
    """REFUGE's definition: the most pixels in any one column, not the height of the bounding box."""
    return int(region.sum(0, np.int32).max(initial=0))


def vertical_cdr(mask: np.ndarray) -> float | None:
    """The cup's vertical diameter over the disc's, or None without a disc.

    >>> vertical_cdr(np.array([[1, 1], [2, 2], [1, 0], [1, 0]]))
    0.25
    """
    disc_px = vertical_diameter_px(mask != BACKGROUND)
    return vertical_diameter_px(mask == CUP) / disc_px if disc_px else None


class Extent(NamedTuple):
    """A region's size, and its centroid counted from 0 at the centre of the top left pixel."""

    height_px: int
    width_px: int
    area_px: int
    x_px: float | None
    y_px: float | None

    @classmethod
    def of(cls, region: np.ndarray, top: int = 0, left: int = 0) -> Extent:
        """`top` and `left` place the array in its photograph."""
        in_columns, in_rows = region.sum(0, np.int32), region.sum(1, np.int32)
        if not (area := int(in_rows.sum())):
            return cls(0, 0, 0, None, None)
        x, y = (float(counts @ np.arange(len(counts)) / area) for counts in (in_columns, in_rows))
        return cls(vertical_diameter_px(region), vertical_diameter_px(region.T), area, left + x, top + y)


class RimProfile(NamedTuple):
    """Along rays from the disc's centre, at ANGLES_DEG: the rim outside the cup, and the disc's whole diameter."""

    rim_px: np.ndarray
    disc_diameter_px: np.ndarray

    @classmethod
    def of(cls, mask: np.ndarray) -> RimProfile:
        disc, angles = Extent.of(mask != BACKGROUND), np.radians(ANGLES_DEG)[:, None]
        centre = np.array([disc.y_px, disc.x_px])
        farthest = np.hypot(*np.maximum(centre + 1, mask.shape - centre))
        radii = np.arange(0, min(max(disc.height_px, disc.width_px), farthest), 0.5)
        points = np.stack([disc.x_px + radii * np.sin(angles), disc.y_px - radii * np.cos(angles)], -1)
        grid = torch.from_numpy((2 * points + 1) / mask.shape[::-1] - 1)
        regions = torch.from_numpy(np.stack([mask >= RIM, mask >= CUP])).double()
        rays = F.grid_sample(regions[None], grid[None], align_corners=False)[0].numpy()  # ten times SciPy's speed
        disc_px, cup_px = ((rays > 0.5 - 1e-9) * (radii + 0.25)).max(2)
        return cls(disc_px - cup_px, disc_px + np.roll(disc_px, len(ANGLES_DEG) // 2))

    @property
    def ratios(self) -> np.ndarray:
        return self.rim_px / np.maximum(self.disc_diameter_px, 1)

    def width_px(self, angle_deg: float) -> float:
        """The mean rim width over the clock hour around an angle."""
        return float(self.rim_px[np.abs((ANGLES_DEG - angle_deg + 180) % 360 - 180) <= 15].mean())


def shape_measures(mask: np.ndarray, top: int = 0, left: int = 0) -> dict[str, float | None]:
    """The three cup-to-disc ratios and the extents of disc and cup. The mask must hold a disc."""
    disc, cup = Extent.of(mask != BACKGROUND, top, left), Extent.of(mask == CUP, top, left)
    return {
        "vertical_cdr": vertical_cdr(mask),
        "horizontal_cdr": cup.width_px / disc.width_px,
        "area_cdr": cup.area_px / disc.area_px,
        **{f"disc_{name}": value for name, value in disc._asdict().items()},
        **{f"cup_{name}": value for name, value in cup._asdict().items()},
    }


def rim_measures(profile: RimProfile, side: str | None) -> dict[str, float | None]:
    """The thinnest rim and the ISNT widths. Nasal and temporal need the side: a right eye's nose is to the right."""
    inferior, superior = profile.width_px(180), profile.width_px(0)
    nasal = temporal = isnt = None
    if side is not None:
        nasal, temporal = (profile.width_px(angle if side == "right" else -angle) for angle in (90, 270))
        isnt = inferior >= superior >= nasal >= temporal
    return {
        "rim_to_disc_ratio": float(profile.ratios.min()),
        "thinnest_rim_deg": int(ANGLES_DEG[profile.ratios.argmin()]),
        "rim_inferior_px": inferior,
        "rim_superior_px": superior,
        "rim_nasal_px": nasal,
        "rim_temporal_px": temporal,
        "isnt_holds": isnt,
    }
