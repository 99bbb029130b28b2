"""The steps of the drusen pipeline, as MONAI transforms of a case."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch

from eyebundles.core.case import Case
from eyebundles.core.pipeline import Reader, Step
from eyebundles.core.tensors import way_back
from eyebundles.core.threads import map_in_threads
from eyebundles.oct.inference.grid import Grid, prepare_bscan
from eyebundles.oct.inference.lines import Lines
from eyebundles.oct.io.scans import open_scan
from eyebundles.oct.measures.drusen import DrusenRule
from eyebundles.oct.measures.placement import Placement, given_placement
from eyebundles.oct.measures.review import reviewed
from eyebundles.oct.measures.scan import measure_outline
from eyebundles.oct.measures.spacing import parse_spacing


class LoadScand(Reader):
    """Reads the Scan into `input`. `image` becomes (1, B-scans, rows, columns) in 0..1, on the network's `grid`.

    `image` is a path, a list of B-scans' paths, an array, a PIL image, or what MONAI's `LoadImaged` made of a path.
    What a list's row says goes before these settings, and both before the file.
    """

    def __init__(
        self,
        grid: Grid | None = None,
        spacing: float | Sequence[float] | None = None,
        side: str | None = None,
        first_bscan: str | None = None,
        fovea: Sequence[float] | None = None,
    ) -> None:
        self.grid = grid
        self.spacing = parse_spacing(spacing)
        self.placement = given_placement(side, first_bscan, fovea)

    def __call__(self, data: Case) -> Case:
        spacing = (self.spacing.known if self.spacing else {}) | data.get("spacing", {})
        scan = open_scan(data["image"], data.get("scan_in_file"), spacing)
        data = {**data, "input": replace(scan, placement=Placement.of(self.placement | data))}
        if self.grid is None:
            return data
        size = self.grid.size_for(scan.layout)
        image = torch.empty(1, len(scan.voxels), *size, dtype=torch.uint8)
        for index, bscan in enumerate(map_in_threads(partial(prepare_bscan, size=size), scan.voxels, len(scan.voxels))):
            image[0, index] = bscan
        return data | {"image": self.as_image(image)}


class ExtractSurfacesd(Step):
    """From `pred`, the `outline` on the scan's own grid. Fails a scan that shows no retina.

    `pred` holds the rows of the ILM, the RPE and BM on the network's grid, as (3, B-scans, columns).
    """

    reads = "pred"

    def __init__(self, grid: Grid) -> None:
        self.grid = grid

    def apply(self, data: Case) -> Case:
        layout = data["input"].layout
        rows, columns = self.grid.size_for(layout)
        lines = Lines.of(data["pred"]).as_loaded(way_back(data["image"]), layout.shape[0], columns)
        row_um = self.grid.row_um_of(layout)
        return {"outline": reviewed(lines.outline(rows, layout, row_um), layout, row_um)}


class MeasureScand(Step):
    """From `outline`, the `result`: drusen by the `rule`, the fovea, its fields, and the findings."""

    reads = "outline"

    def __init__(self, rule: DrusenRule, grid: Grid) -> None:
        self.rule = rule
        self.grid = grid

    def apply(self, data: Case) -> Case:
        scan = data["input"]
        return {"result": measure_outline(scan, data["outline"], self.rule, self.grid.row_um_of(scan.layout))}
