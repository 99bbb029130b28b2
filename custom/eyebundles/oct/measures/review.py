"""Deciding whether a scan's surfaces can be reported.

The limits were set on the training sets, on other diseases and on images that are no B-scans.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from eyebundles.core.errors import InputError
from eyebundles.core.findings import Finding, doubt
from eyebundles.oct.inference.surfaces import Surfaces
from eyebundles.oct.io.layout import Layout
from eyebundles.oct.types import Outline

SURE_SPREAD_ROWS = 3.0  # between the quartiles of a surface's position, on the network's grid
VAGUE_SPREAD_ROWS = 5.0
THICKNESS_UM = (190, 450)  # median from ILM to BM
MAX_ELEVATION_UM = 250
MAX_FLUID_PX = 60  # in one B-scan, on the network's grid
OF_THE_EYE = ("fluid", "unchecked")  # no grader's lines settle these


def reviewed(outline: Outline, layout: Layout, row_um: float) -> Outline:
    """A network's outline, with a doubt for each sign that it may be wrong. Fails a scan that shows no retina."""
    surfaces, doubts = outline.surfaces, list[Finding]()
    found, whole = np.isfinite(surfaces.bm), np.isfinite(surfaces.ilm)
    sure = found | (not outline.has_lines)
    if outline.spread is not None:
        spread = outline.spread[1:].max(0)
        sure = whole & (spread < SURE_SPREAD_ROWS)
    if sure.mean() < 0.1 or sure.sum() < 0.25 * found.sum():
        raise InputError("no retina found: expected an OCT B-scan with the vitreous at the top", code="no_retina")
    if outline.has_lines:
        doubts += shape_doubts(surfaces, layout, row_um)
    if outline.spread is None or outline.fluid is None:
        doubts.append(doubt("unchecked", "this network tells neither how sure it is nor whether there is fluid"))
        return replace(outline, findings=(*doubts, *outline.findings))
    if (vague := np.mean((spread > VAGUE_SPREAD_ROWS)[found] | ~whole[found])) > 0.045:
        doubts.append(doubt("surfaces_uncertain", f"the surfaces are uncertain in {vague:.0%} of A-scans"))
    if (fluid := outline.fluid.sum(1)).max() > MAX_FLUID_PX:
        place = f" in B-scan {fluid.argmax() + 1} of {len(fluid)}" if len(fluid) > 1 else ""
        doubts.append(doubt("fluid", f"there seems to be fluid{place}, as in neovascular disease or oedema"))
    return replace(outline, findings=(*doubts, *outline.findings))


def shape_doubts(surfaces: Surfaces, layout: Layout, row_um: float) -> Iterator[Finding]:
    """The doubts that follow from the lines alone, whoever drew them."""
    found = np.isfinite(surfaces.bm)
    if found.mean() < 0.85:
        text = f"no retina found in {1 - found.mean():.0%} of A-scans, which count as free of drusen"
        yield doubt("retina_missing", text)
    elif lost := np.count_nonzero(found.mean(1) < 0.5):
        yield doubt("retina_missing", f"little or no retina found in {lost} of {len(found)} B-scans")
    if np.isnan(surfaces.thickness_px).all():
        yield doubt("no_ilm", "there is no ILM, and so no thickness or fovea")
    elif not THICKNESS_UM[0] <= (thickness_px := np.nanmedian(surfaces.thickness_px)) * row_um <= THICKNESS_UM[1]:
        advice = "check the depth spacing" if layout.spacing.depth_um else "give the depth spacing with --spacing"
        yield doubt("thickness_unusual", f"the retina is unusually thin or thick, {thickness_px:.0f} px: {advice}")
    if np.nanmax(surfaces.bm - surfaces.rpe) * row_um > MAX_ELEVATION_UM:
        text = "an RPE elevation is very tall for a druse: it may be a detachment or another disease"
        yield doubt("tall_elevation", text)
