"""From an outline, whoever drew it, to the result."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from eyebundles.core.findings import Finding, doubt, note
from eyebundles.oct.io.layout import Layout
from eyebundles.oct.measures.drusen import DrusenRule, drusen_height_px, scan_measures
from eyebundles.oct.measures.placement import orientation, placed_fovea
from eyebundles.oct.measures.regions import quadrant_names, region_measures
from eyebundles.oct.measures.single_drusen import SIZE_CLASSES, single_drusen
from eyebundles.oct.measures.spacing import HOW_TO_GIVE
from eyebundles.oct.types import DrusenPrediction, Outline, Scan

CIRCLE_MEASURES = ("drusen_volume_mm3", "drusen_area_mm2", "covered_share")
NOTED_SHARE = 0.99  # a circle that is covered less gets a note


def measure_outline(scan: Scan, outline: Outline, rule: DrusenRule, row_um: float) -> DrusenPrediction:
    """`row_um` is the depth spacing for the rule: if unknown, the network's."""
    layout, surfaces = scan.layout, outline.surfaces
    spacing, height = layout.spacing.for_bscans(layout.shape[0]), drusen_height_px(surfaces, rule, row_um)
    if not outline.has_lines:
        height = np.nan_to_num(height)
    measures: dict[str, Any] = scan_measures(surfaces, height, spacing)
    measures |= {} if outline.has_lines else {"retina_ascan_share": None}

    fovea, of_fovea = placed_fovea(scan.placement.fovea, surfaces, layout)
    reported, naming, disputes, unused = orientation(scan.placement, layout)
    names = quadrant_names(naming.side, naming.first_bscan)
    regions = [] if fovea is None else region_measures(height, surfaces.thickness_px, spacing, fovea, names)
    by_name, uncovered = defaultdict(dict, {row["region"]: row for row in regions}), []
    for size in (3, 5):
        circle = by_name[f"circle_{size}mm"]
        measures |= {f"circle_{size}mm_{name}": circle.get(name) for name in CIRCLE_MEASURES}
        if (share := circle.get("covered_share", 1)) < NOTED_SHARE:
            uncovered.append(note("circle_not_covered", f"the scan covers {share:.0%} of the {size} mm circle"))

    drusen = single_drusen(height, rule.min_height_um / row_um, spacing, fovea)
    sizes = Counter(druse["size_class"] for druse in drusen)
    measures |= {f"{size}_drusen_count": None if spacing.ascan_um is None else sizes[size] for size in SIZE_CLASSES}
    measures |= {axis.replace("_um", "_spacing_um"): value for axis, value in vars(spacing).items()}
    measures |= {"side": reported.side, "first_bscan": reported.first_bscan}
    if fovea is not None:
        source = "scan" if scan.placement.fovea is None else "given"
        measures |= {"fovea_ascan": fovea.ascan, "fovea_bscan": fovea.bscan, "fovea_source": source}
    missing = _what_spacing_leaves_out(layout, rule.min_height_um / row_um)
    found = np.isfinite(surfaces.bm)
    return DrusenPrediction(
        **measures,
        bscans=layout.shape[0],
        drusen_count=len(drusen),
        central_thickness_um=by_name["central"].get("thickness_um"),
        device=layout.device,
        remarks=(*scan.findings, *outline.findings, *missing, *disputes, *of_fovea, *unused, *uncovered),
        uncertainty=None if outline.spread is None else float(outline.spread[1:].max(0)[found].mean()),
        surfaces=surfaces,
        drusen_height=height,
        regions=regions,
        single_drusen=drusen,
        scan=scan,
        outline=outline,
        row_um=row_um,
    )


def _what_spacing_leaves_out(layout: Layout, min_height_px: float) -> Iterator[Finding]:
    if layout.shape[0] == 1:
        yield note("single_bscan", "a single B-scan has no volume, area or fovea")
    elif layout.spacing.voxel_mm3 is None:
        yield doubt("no_spacing", f"no volume, area or fovea, as the spacing is missing or not an eye's: {HOW_TO_GIVE}")
    if layout.spacing.depth_um is None:
        text = f"the depth spacing is unknown, so a druse is marked from a height of {min_height_px:.1f} px"
        yield note("no_depth_spacing", text)
    if layout.spacing.ascan_um is None:
        yield note("no_ascan_spacing", "the A-scan spacing is unknown, so drusen have no size class")
