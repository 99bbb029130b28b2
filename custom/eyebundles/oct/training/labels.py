"""The label of a scan."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
from monai.transforms import Transform
from torch import Tensor

from eyebundles.core.case import Case
from eyebundles.core.errors import InputError, reading
from eyebundles.io.segmentations import GRID_SUFFIXES
from eyebundles.oct.inference.grid import Grid
from eyebundles.oct.inference.surfaces import Surfaces
from eyebundles.oct.io.labels import read_checked_surfaces, read_label_volume, read_no_retina, surfaces_of_labels
from eyebundles.oct.io.layout import Layout
from eyebundles.oct.measures.drusen import DrusenRule


class LoadSurfaceLabeld(Transform):
    """Reads the list's `surfaces` into `label` and `no_retina`, and keeps only its `bscans`, such as `0-47`."""

    def __init__(self, rule: DrusenRule, grid: Grid, *, duke: bool = False) -> None:
        self.rule = rule
        self.grid = grid
        self.duke = duke

    def __call__(self, data: Case) -> Case:
        scan = data["input"]
        count = len(scan.voxels)
        match = re.fullmatch(r"(\d+)-(\d+)", data.get("bscans", f"0-{count - 1}"))
        if match is None or not int(match[1]) <= int(match[2]) < count:
            raise InputError(f"bscans is {data['bscans']!r}; use a range within 0-{count - 1}", data["source"])
        kept = slice(int(match[1]), int(match[2]) + 1)
        with reading(path := data.get("surfaces")):
            lines, no_retina = self._read(path, scan.layout), read_no_retina(path, scan.layout)
        label = Surfaces(*(np.where(no_retina, np.nan, line) for line in vars(lines).values())).of_bscans(kept)
        scan = replace(scan, voxels=scan.voxels[kept], layout=replace(scan.layout, shape=scan.voxels[kept].shape))
        image = {"image": data["image"][:, kept]} if isinstance(data["image"], Tensor) else {}
        return {**data, **image, "input": scan, "label": label, "no_retina": no_retina[kept]}

    def _read(self, path: Path | None, layout: Layout) -> Surfaces:
        if path is None:
            return Surfaces.absent(layout.shape[::2])
        if path.name.lower().endswith(GRID_SUFFIXES):
            labels, spacing = read_label_volume(path, layout)
            return surfaces_of_labels(
                labels, self.rule, layout.spacing.depth_um or spacing.depth_um or self.grid.row_um
            )
        if path.suffix.lower() == ".mat" and not self.duke:
            raise InputError("Duke files draw the inner RPE, which is another line than ours: use paper/duke.json")
        return read_checked_surfaces(path, layout)
