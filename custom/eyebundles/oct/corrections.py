"""A grader's surfaces or label volume in place of the network's."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from monai.transforms import Transform

from eyebundles.case import Case
from eyebundles.cohort.corrections import CorrectedRun
from eyebundles.cohort.results import edited_files
from eyebundles.errors import InputError, reading
from eyebundles.oct.fovea import Fovea
from eyebundles.oct.grid import Grid
from eyebundles.oct.labels import read_checked_surfaces, read_label_volume, surfaces_of_labels
from eyebundles.oct.layout import Layout
from eyebundles.oct.measures import DRUSEN, DrusenRule, drusen_height_px, label_volume
from eyebundles.oct.placement import given_placement
from eyebundles.oct.review import FLUID_DOUBT, shape_doubts
from eyebundles.oct.surfaces import SURFACE_NAMES, Surfaces, ordered_surfaces
from eyebundles.oct.transforms import LoadScand


def rule_of(run: CorrectedRun) -> DrusenRule:
    return DrusenRule(**{name: value for name, value in run.record.settings["rule"].items() if name != "type"})


class LoadAsBefored(Transform):
    """Reads the scan with the spacing and placement that its `automatic` row was given."""

    def __init__(self, run: CorrectedRun) -> None:
        self.settings = run.record.settings

    def __call__(self, data: Case) -> Case:
        given = {name: self.settings[name] for name in ("side", "first_bscan", "fovea")}
        listed = data["listed"]
        placement = (
            given_placement(**given) | listed | ({"fovea": Fovea(*listed["fovea"])} if "fovea" in listed else {})
        )
        return LoadScand(self.settings["spacing"])(data | placement)


class UseCorrectedSurfacesd(Transform):
    """Fills `pred`. What the grader left alone keeps its sub-pixel rows, which a label volume would round."""

    def __init__(self, rule: DrusenRule, grid: Grid) -> None:
        self.rule = rule
        self.grid = grid

    def __call__(self, data: Case) -> Case:
        if len(data["corrections"]) > 1:
            raise InputError("both its mask and its surfaces were corrected; keep one correction")
        ((kind, path),), layout = data["corrections"].items(), data["layout"]
        stored = data["automatic"]["row"]["surfaces"]
        if stored is None or "surfaces" in edited_files(data["automatic"]):
            automatic = Surfaces.absent(layout.shape[::2])
        else:
            with reading(stored):
                automatic = read_checked_surfaces(stored, layout)
        try:
            with reading(path):
                surfaces, doubts = (self._from_mask if kind == "mask" else self._from_lines)(path, automatic, layout)
        except InputError as error:
            raise InputError(f"the corrected {kind}: {error.reason}") from error
        if np.isnan(surfaces.bm).all():
            raise InputError(f"the corrected {kind}: no A-scan has both an RPE and BM")
        doubts += shape_doubts(surfaces, layout, self.grid)
        doubts += [doubt for doubt in data["automatic"]["doubts"] if doubt.startswith(FLUID_DOUBT)]
        return data | {"pred": surfaces, "notes": [], "doubts": data["doubts"] + doubts}

    def _from_lines(self, path: Path, automatic: Surfaces, layout: Layout) -> tuple[Surfaces, list[str]]:
        """A line that the file lacks stays automatic, unless the file has replaced the automatic one."""
        with np.load(path, allow_pickle=False) as archive:
            names = [name for name in SURFACE_NAMES if name in archive]
        drawn = read_checked_surfaces(path, layout)
        lines = np.stack(list(vars(replace(automatic, **{name: getattr(drawn, name) for name in names})).values()))
        crossing = np.count_nonzero((np.diff(lines, axis=0) < -1).any(0))
        doubts = [f"the corrected lines cross in {crossing} A-scans, where the lower one counts"] if crossing else []
        return ordered_surfaces(lines, np.isfinite(lines), layout.shape[1]), doubts

    def _from_mask(self, path: Path, automatic: Surfaces, layout: Layout) -> tuple[Surfaces, list[str]]:
        labels, row_um = read_label_volume(path, layout)[0], self.grid.row_um_of(layout)
        before = label_volume(automatic, drusen_height_px(automatic, self.rule, row_um), layout.shape[1])
        changed, has_druse = (labels != before).any(1), (labels == DRUSEN).any(1)
        drawn = surfaces_of_labels(labels, self.rule, row_um)
        flat = drawn.bm - self.rule.outer_rpe_offset_um / row_um
        erased = ~has_druse & (before == DRUSEN).any(1)
        drawn = replace(drawn, rpe=np.where(erased, np.maximum(drawn.rpe, flat), drawn.rpe))
        pairs = zip(vars(drawn).values(), vars(automatic).values(), strict=True)
        surfaces = Surfaces(*(np.where(changed, new, old) for new, old in pairs))
        dropped = changed & has_druse & ~(drusen_height_px(surfaces, self.rule, row_um) > 0)
        too_low = np.count_nonzero(dropped & ((labels == DRUSEN).sum(1) > 1))
        return surfaces, [f"drusen painted in {too_low} A-scans are too low for the rule and do not count"] * bool(
            too_low
        )
