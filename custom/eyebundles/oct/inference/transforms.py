"""The steps of the drusen pipeline, as MONAI transforms of a case."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from monai.transforms import Transform

from eyebundles.core.case import Case
from eyebundles.core.threads import map_in_threads
from eyebundles.integrations.label.answers import is_stock_request, stock_answer
from eyebundles.oct.inference.grid import Grid, prepare_bscan, resample_lines, rescale_rows
from eyebundles.oct.inference.surfaces import leaps, ordered_surfaces
from eyebundles.oct.io.continuity import continuity_doubts
from eyebundles.oct.io.reading import read_scan
from eyebundles.oct.io.stack import stack_doubts, stack_files
from eyebundles.oct.io.writers import mask_image
from eyebundles.oct.measures.drusen import DrusenRule, drusen_height_px, scan_measures
from eyebundles.oct.measures.placement import given_placement, orientation, placed_fovea, unused_orientation
from eyebundles.oct.measures.regions import quadrant_names, region_measures
from eyebundles.oct.measures.single_drusen import SIZE_CLASSES, single_drusen
from eyebundles.oct.measures.spacing import HOW_TO_GIVE, parse_spacing

CIRCLE_MEASURES = ("drusen_volume_mm3", "drusen_area_mm2", "covered_share")
NOTED_SHARE = 0.99  # a circle that is covered less is named in the message


class LoadScand(Transform):
    """Reads `scan` and its `layout`. On each axis, a list goes before `spacing`, and both before the file."""

    def __init__(self, spacing: float | Sequence[float] | None = None) -> None:
        self.spacing = parse_spacing(spacing)

    def __call__(self, data: Case) -> Case:
        source = data["image"]
        if not isinstance(source, list) and Path(source).is_dir():
            source = stack_files(Path(source))
        doubts = stack_doubts(source) if isinstance(source, list) else []
        scan, layout = read_scan(source, data.get("scan_in_file"))
        layout = layout.with_given((self.spacing.known if self.spacing else {}) | data.get("spacing", {}))
        if layout.device is None:  # a device's own file keeps its scans apart
            files = [path.name for path in source] if isinstance(source, list) and len(source) > 1 else None
            doubts += continuity_doubts(scan, files or [f"B-scan {number + 1}" for number in range(len(scan))])
        return {**data, "scan": scan, "layout": layout, "doubts": [*doubts, *layout.doubts]}


class ToNetworkGridd(Transform):
    """`image` becomes the 8-bit scan on the network's grid."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid

    def __call__(self, data: Case) -> Case:
        size = self.grid.size_for(data["layout"])
        image = torch.empty(len(data["scan"]), *size, dtype=torch.uint8)
        for index, bscan in enumerate(map_in_threads(partial(prepare_bscan, size=size), data["scan"], len(image))):
            image[index] = bscan
        return {**data, "image": image}


class ExtractSurfacesd(Transform):
    """`pred` becomes ordered Surfaces on the scan's grid; `spread` and `fluid` are in the network's rows."""

    def __call__(self, data: Case) -> Case:
        _, depth, ascans = data["layout"].shape
        maps, fluid = (part.numpy() for part in data["pred"])
        rows, spread = resample_lines(maps[:2], ascans)
        found, (_, rpe, bm) = maps[2] > 0.5, maps[0]
        leaping = leaps(np.where(found[1] & found[2], bm - rpe, np.nan))
        # An A-scan between a found column and an absent one would be interpolated towards a meaningless row.
        present = resample_lines((found & ~leaping).astype(np.float32), ascans) > 0.999
        surfaces = ordered_surfaces(rescale_rows(rows, data["image"].shape[1], depth), present, depth)
        notes = []
        if count := leaping.any(1).sum():
            notes.append(f"a line leaps off its layer in {count} of {len(leaping)} B-scans; those places are left out")
        return {**data, "pred": surfaces, "spread": spread, "fluid": fluid, "notes": notes}


class MeasureDrusend(Transform):
    """Fills `drusen_height` and `result`. `row_um` is the depth spacing for the rule: if unknown, the network's."""

    def __init__(self, rule: DrusenRule, grid: Grid) -> None:
        self.rule = rule
        self.grid = grid

    def __call__(self, data: Case) -> Case:
        spacing, (bscans, _, _) = data["layout"].spacing, data["layout"].shape
        row_um = self.grid.row_um_of(data["layout"])
        height = drusen_height_px(data["pred"], self.rule, row_um)
        notes, doubts = [*data["layout"].remarks, *data["notes"]], list(data.get("doubts", ()))
        if bscans == 1:
            notes.append("a single B-scan has no volume, area or fovea")
        elif spacing.voxel_mm3 is None:
            doubts.append(f"no volume, area or fovea, as the spacing is missing or not an eye's: {HOW_TO_GIVE}")
        if spacing.depth_um is None:
            pixels = self.rule.min_height_um / self.grid.row_um
            notes.append(f"the depth spacing is unknown, so a druse is marked from a height of {pixels:.1f} px")
        if spacing.ascan_um is None:
            notes.append("the A-scan spacing is unknown, so drusen have no size class")
        result = scan_measures(data["pred"], height, spacing) | {
            "bscans": bscans,
            "ascan_spacing_um": spacing.ascan_um,
            "depth_spacing_um": spacing.depth_um,
            "bscan_spacing_um": spacing.for_bscans(bscans).bscan_um,
            "device": data["layout"].device,
        }
        measured = {"drusen_height": height, "row_um": row_um, "result": result, "notes": notes, "doubts": doubts}
        return data | measured


class MeasureRegionsd(Transform):
    """Places the `fovea`, fills `regions` and adds the circles to `result`. A list's values go before the settings."""

    def __init__(
        self, side: str | None = None, first_bscan: str | None = None, fovea: Sequence[float] | None = None
    ) -> None:
        self.placement = given_placement(side, first_bscan, fovea)

    def __call__(self, data: Case) -> Case:
        given, layout = self.placement | data, data["layout"]
        reported, naming, doubts = orientation(given, layout)
        fovea, fovea_doubts, fovea_notes = placed_fovea(given.get("fovea"), data["pred"], layout)
        notes, regions = [*data["notes"], *fovea_notes, *unused_orientation(given, layout)], []
        if fovea is not None:
            names = quadrant_names(**naming)
            regions = region_measures(data["drusen_height"], data["pred"].thickness_px, layout.spacing, fovea, names)

        by_name = defaultdict(dict, {row["region"]: row for row in regions})
        result = {
            **reported,
            "fovea_ascan": fovea and fovea.ascan,
            "fovea_bscan": fovea and fovea.bscan,
            "fovea_source": fovea and ("given" if "fovea" in given else "scan"),
            "central_thickness_um": by_name["central"].get("thickness_um"),
        }
        for size in (3, 5):
            circle = by_name[f"circle_{size}mm"]
            result |= {f"circle_{size}mm_{name}": circle.get(name) for name in CIRCLE_MEASURES}
            if circle.get("covered_share", 1) < NOTED_SHARE:
                notes.append(f"the scan covers {circle['covered_share']:.0%} of the {size} mm circle")
        placed = {"fovea": fovea, "regions": regions, "naming": naming, "result": data["result"] | result}
        return data | placed | {"notes": notes, "doubts": data["doubts"] + doubts + fovea_doubts}


class CountDrusend(Transform):
    """Fills `drusen`, the table of single drusen, and adds their counts to `result`."""

    def __init__(self, rule: DrusenRule) -> None:
        self.rule = rule

    def __call__(self, data: Case) -> Case:
        spacing = data["layout"].spacing.for_bscans(data["layout"].shape[0])
        drusen = single_drusen(data["drusen_height"], self.rule.min_height_um / data["row_um"], spacing, data["fovea"])
        sizes = Counter(druse["size_class"] for druse in drusen)
        counts = {f"{size}_drusen_count": None if spacing.ascan_um is None else sizes[size] for size in SIZE_CLASSES}
        return {**data, "drusen": drusen, "result": data["result"] | counts | {"drusen_count": len(drusen)}}


class AnswerStockLabeld(Transform):
    """Under MONAI Label's stock app, turns the case into its answer. Otherwise it changes nothing."""

    def __call__(self, data: Case) -> Case:
        if not is_stock_request(data):
            return data
        mask = mask_image(data)
        affine = mask.header.get_best_affine() if any(mask.header[f"{form}form_code"] for form in "qs") else None
        return stock_answer(data, np.asarray(mask.dataobj), affine, ".nii.gz")
