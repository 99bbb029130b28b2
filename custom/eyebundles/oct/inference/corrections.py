"""A grader's surfaces or label volume in place of the network's."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from monai.transforms import Transform

from eyebundles.core.case import Case
from eyebundles.core.errors import InputError, reading
from eyebundles.oct.inference.grid import Grid
from eyebundles.oct.inference.surfaces import SURFACE_NAMES, Surfaces, ordered_surfaces
from eyebundles.oct.inference.transforms import LoadScand
from eyebundles.oct.io.layout import Layout
from eyebundles.oct.measures.drusen import DRUSEN, DrusenRule, drusen_height_px, label_volume, scan_measures
from eyebundles.oct.measures.fovea import Fovea
from eyebundles.oct.measures.placement import given_placement
from eyebundles.oct.measures.review import FLUID_DOUBT, shape_doubts
from eyebundles.oct.training.labels import read_checked_surfaces, read_label_volume, surfaces_of_labels
from eyebundles.study.corrections import CorrectedRun, correction_notes
from eyebundles.study.journal import edited_files

MAX_MISFIT_UM = 30  # the median distance of a corrected RPE and BM from the automatic ones
OF_HEIGHTS = ("drusen_ascan_share", "drusen_mean_height_um")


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
        files, layout, entry = data["corrections"], data["layout"], data["automatic"]
        if files.keys() & {"disc", "cup"}:
            raise InputError("a scan is corrected through its mask or its surfaces")
        if len(files) > 1:
            raise InputError("both its mask and its surfaces were corrected; keep one correction")
        if (stored := entry["row"]["surfaces"]) is None or "surfaces" in edited_files(entry):
            automatic = Surfaces.absent(layout.shape[::2])
        else:
            with reading(stored):
                automatic = read_checked_surfaces(stored, layout)
        surfaces, doubts = automatic, entry["doubts"]
        for kind, path in files.items():
            try:
                with reading(path):
                    read = self._from_mask if kind == "mask" else partial(self._from_lines, row=entry["row"])
                    surfaces, doubts = read(path, automatic, layout)
            except InputError as error:
                raise InputError(f"the corrected {kind}: {error.reason}") from error
            if np.isnan(surfaces.bm).all():
                raise InputError(f"the corrected {kind}: no A-scan has both an RPE and BM")
            doubts += _place_doubts(surfaces, automatic, self.grid.row_um_of(layout))
            doubts += shape_doubts(surfaces, layout, self.grid)
            doubts += [doubt for doubt in entry["doubts"] if doubt.startswith(FLUID_DOUBT)]
        doubts = data["unused"] + data["doubts"] + doubts
        return data | {"pred": surfaces, "notes": correction_notes(data), "doubts": doubts}

    def _from_lines(self, path: Path, automatic: Surfaces, layout: Layout, row: Case) -> tuple[Surfaces, list[str]]:
        """A line that the file lacks stays automatic, unless the file has replaced the automatic one."""
        drawn = read_checked_surfaces(path, layout)
        with np.load(path, allow_pickle=False) as archive:
            names, height = list(archive), archive.get("drusen_height")
        corrected = replace(automatic, **{name: getattr(drawn, name) for name in names if name in SURFACE_NAMES})
        lines = np.stack(list(vars(corrected).values()))
        surfaces = ordered_surfaces(lines, np.isfinite(lines), layout.shape[1])
        crossing = np.count_nonzero((np.diff(lines, axis=0) < -1).any(0))
        doubts = [f"the corrected lines cross in {crossing} A-scans, where the lower one counts"] if crossing else []
        if unread := [name for name in names if name not in (*SURFACE_NAMES, "drusen_height")]:
            doubts += [f"of the corrected surfaces only {', '.join(SURFACE_NAMES)} are read, not {', '.join(unread)}"]
        if height is not None and self._was_edited(np.atleast_2d(height), surfaces, layout, row):
            doubts += ["the corrected drusen_height is not read, as it follows from the lines; correct those"]
        return surfaces, doubts

    def _was_edited(self, height: np.ndarray, surfaces: Surfaces, layout: Layout, row: Case) -> bool:
        """Whether it is neither the automatic one, of which the `row` may be all that is left, nor these lines'."""
        own = drusen_height_px(surfaces, self.rule, self.grid.row_um_of(layout))
        if height.shape == own.shape and np.allclose(height, own, atol=0.01, equal_nan=True):
            return False
        measures = scan_measures(surfaces, height, layout.spacing)
        return any(not np.isclose(measures[name] or 0, row[name] or 0, rtol=1e-5) for name in OF_HEIGHTS)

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


def _place_doubts(surfaces: Surfaces, automatic: Surfaces, row_um: float) -> list[str]:
    """A grader moves parts of a line. Lines that fit far better reversed, or nowhere, are misplaced."""

    def misfit_um(lines: np.ndarray) -> np.ndarray:
        distances = np.abs(lines - [automatic.rpe, automatic.bm]) * row_um
        return distances[np.isfinite(distances)]

    lines = np.stack([surfaces.rpe, surfaces.bm])
    if not (misfit := misfit_um(lines)).size:
        return []
    turned = [np.flip(lines, axes) for axes in (1, 2, (1, 2))] + [lines.mT] * (lines.mT.shape == lines.shape)
    least = min((distances.mean() for distances in map(misfit_um, turned) if distances.size), default=np.inf)
    if np.median(misfit) > MAX_MISFIT_UM or misfit.mean() > max(3 * least, 0.5 * row_um):
        return ["the corrected lines do not follow the automatic ones, and may be mirrored or another scan's"]
    return []
