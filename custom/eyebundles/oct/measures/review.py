"""Deciding whether a scan's surfaces can be reported.

The limits were set on the training sets, on other diseases and on images that are no B-scans.
"""

import numpy as np
from monai.transforms import Transform

from eyebundles.core.case import Case
from eyebundles.core.errors import InputError
from eyebundles.oct.inference.grid import Grid
from eyebundles.oct.inference.surfaces import Surfaces
from eyebundles.oct.io.layout import Layout

SURE_SPREAD_ROWS = 3.0  # between the quartiles of a surface's position, on the network's grid
VAGUE_SPREAD_ROWS = 5.0
THICKNESS_UM = (190, 450)  # median from ILM to BM
MAX_ELEVATION_UM = 250
MAX_FLUID_PX = 60  # in one B-scan, on the network's grid
FLUID_DOUBT = "there seems to be fluid"


class ReviewSurfacesd(Transform):
    """Fails a scan that shows no retina, and adds a doubt for each sign that its surfaces may be wrong."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid

    def __call__(self, data: Case) -> Case:
        surfaces = data["pred"]
        found, whole = np.isfinite(surfaces.bm), np.isfinite(surfaces.ilm)
        spread = data["spread"][1:].max(0)
        sure = whole & (spread < SURE_SPREAD_ROWS)
        if sure.mean() < 0.1 or sure.sum() < 0.25 * found.sum():
            raise InputError("no retina found: expected an OCT B-scan with the vitreous at the top")

        doubts = data["doubts"] + shape_doubts(surfaces, data["layout"], self.grid)
        if (vague := np.mean((spread > VAGUE_SPREAD_ROWS)[found] | ~whole[found])) > 0.045:
            doubts.append(f"the surfaces are uncertain in {vague:.0%} of A-scans")
        if (fluid := data["fluid"].sum(1)).max() > MAX_FLUID_PX:
            place = f" in B-scan {fluid.argmax() + 1} of {len(fluid)}" if len(fluid) > 1 else ""
            doubts.append(f"{FLUID_DOUBT}{place}, as in neovascular disease or oedema")
        return {**data, "doubts": doubts, "uncertainty": float(spread[found].mean())}


def shape_doubts(surfaces: Surfaces, layout: Layout, grid: Grid) -> list[str]:
    """The doubts that follow from the lines alone, whoever drew them."""
    doubts, found, row_um = [], np.isfinite(surfaces.bm), grid.row_um_of(layout)
    if found.mean() < 0.85:
        doubts.append(f"no retina found in {1 - found.mean():.0%} of A-scans, which count as free of drusen")
    elif lost := np.count_nonzero(found.mean(1) < 0.5):
        doubts.append(f"little or no retina found in {lost} of {len(found)} B-scans")
    if np.isnan(surfaces.thickness_px).all():
        doubts.append("there is no ILM, and so no thickness or fovea")
    elif not THICKNESS_UM[0] <= (thickness_px := np.nanmedian(surfaces.thickness_px)) * row_um <= THICKNESS_UM[1]:
        advice = "check the depth spacing" if layout.spacing.depth_um else "give the depth spacing with --spacing"
        doubts.append(f"the retina is unusually thin or thick, {thickness_px:.0f} px: {advice}")
    if np.nanmax(surfaces.bm - surfaces.rpe) * row_um > MAX_ELEVATION_UM:
        doubts.append("an RPE elevation is very tall for a druse: it may be a detachment or another disease")
    return doubts
