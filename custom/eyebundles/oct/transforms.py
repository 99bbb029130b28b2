"""The steps of the drusen pipeline, as MONAI transforms of a case."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from monai.transforms import Transform

from eyebundles.case import Case
from eyebundles.errors import InputError
from eyebundles.oct.grid import Grid, prepare_bscan, resample_lines, rescale_rows
from eyebundles.oct.measures import DrusenRule, drusen_height_px, drusen_volume_mm3
from eyebundles.oct.reading import read_scan
from eyebundles.oct.spacing import HOW_TO_GIVE, parse_spacing
from eyebundles.oct.stack import stack_doubts
from eyebundles.oct.surfaces import ordered_surfaces, read_surfaces


class LoadScand(Transform):
    """Reads `scan` and its `layout`. A `spacing` given here replaces the file's."""

    def __init__(self, spacing: float | Sequence[float] | None = None) -> None:
        self.spacing = parse_spacing(spacing)

    def __call__(self, data: Case) -> Case:
        doubts = stack_doubts(data["image"]) if isinstance(data["image"], list) else []
        scan, layout = read_scan(data["image"])
        if self.spacing is not None:
            layout = replace(layout, spacing=self.spacing, spacing_is_given=True)
        return {**data, "scan": scan, "layout": layout, "doubts": doubts}


class LoadSurfaceLabeld(Transform):
    """Reads the list's `surfaces` into `label`, and keeps only the list's `bscans`, such as `0-47`, if given."""

    def __call__(self, data: Case) -> Case:
        if "surfaces" not in data:
            raise InputError("its row in the list names no surfaces", data["source"])
        count = len(data["scan"])
        match = re.fullmatch(r"(\d+)-(\d+)", data.get("bscans", f"0-{count - 1}"))
        if match is None or not int(match[1]) <= int(match[2]) < count:
            raise InputError(f"bscans is {data['bscans']!r}; use a range within 0-{count - 1}", data["source"])
        kept = slice(int(match[1]), int(match[2]) + 1)
        label, scan = read_surfaces(data["surfaces"], data["layout"].shape).of_bscans(kept), data["scan"][kept]
        return {**data, "scan": scan, "layout": replace(data["layout"], shape=scan.shape), "label": label}


class ToNetworkGridd(Transform):
    """`image` becomes the 8-bit scan on the network's grid."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid

    def __call__(self, data: Case) -> Case:
        size = self.grid.size_for(data["layout"])
        image = torch.empty(len(data["scan"]), *size, dtype=torch.uint8)
        for index, bscan in enumerate(data["scan"]):
            image[index] = prepare_bscan(bscan, size)
        return {**data, "image": image}


class ExtractSurfacesd(Transform):
    """`pred` becomes ordered Surfaces on the scan's grid; `spread` is their uncertainty in the network's rows."""

    def __call__(self, data: Case) -> Case:
        _, depth, ascans = data["layout"].shape
        rows, spread = resample_lines(data["pred"][:2].numpy(), ascans)
        # An A-scan between a found column and an absent one would be interpolated towards a meaningless row.
        present = resample_lines((data["pred"][2] > 0.5).float().numpy(), ascans) > 0.999
        surfaces = ordered_surfaces(rescale_rows(rows, data["image"].shape[1], depth), present, depth)
        return {**data, "pred": surfaces, "spread": spread}


class MeasureDrusend(Transform):
    """Fills `drusen_height` and `result`. Without a depth spacing, the rule applies in the network's own rows."""

    def __init__(self, rule: DrusenRule, grid: Grid) -> None:
        self.rule = rule
        self.grid = grid

    def __call__(self, data: Case) -> Case:
        spacing, (bscans, _, _) = data["layout"].spacing, data["layout"].shape
        height = drusen_height_px(data["pred"], self.rule, spacing.depth_um or self.grid.row_um)
        volume = drusen_volume_mm3(height, spacing)
        notes, doubts = [], list(data.get("doubts", ()))
        if bscans == 1:
            notes.append("a single B-scan has no volume")
        elif volume is None:
            doubts.append(f"no volume, as the spacing is missing or not an eye's: {HOW_TO_GIVE}")
        if spacing.depth_um is None:
            pixels = self.rule.min_height_um / self.grid.row_um
            notes.append(f"the depth spacing is unknown, so a druse is marked from a height of {pixels:.1f} px")
        result = {
            "drusen_volume_mm3": volume,
            "drusen_ascan_share": float(np.mean(height[~np.isnan(height)] > 0)) if np.isfinite(height).any() else None,
            "retina_ascan_share": float(np.isfinite(height).mean()),
            "bscans": bscans,
            "ascan_spacing_um": spacing.ascan_um,
            "depth_spacing_um": spacing.depth_um,
            "bscan_spacing_um": spacing.bscan_um,
        }
        return {**data, "drusen_height": height, "result": result, "notes": notes, "doubts": doubts}
