"""A grader's surfaces or label volume in place of the network's."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from eyebundles.core.case import Case
from eyebundles.core.errors import InputError, reading
from eyebundles.core.findings import Finding, doubt
from eyebundles.core.pipeline import Step
from eyebundles.oct.inference.grid import Grid
from eyebundles.oct.inference.surfaces import SURFACE_NAMES, Surfaces, ordered_surfaces
from eyebundles.oct.io.labels import checked_surfaces, read_checked_surfaces, read_label_volume, surfaces_of_labels
from eyebundles.oct.io.layout import Layout
from eyebundles.oct.measures.drusen import DRUSEN, DrusenRule, drusen_height_px, label_volume, scan_measures
from eyebundles.oct.measures.review import OF_THE_EYE, shape_doubts
from eyebundles.oct.measures.spacing import Spacing
from eyebundles.oct.types import Outline

type Rows = Sequence[Mapping[str, Any]]
MAX_MISFIT_UM = 30  # the median distance of a corrected RPE and BM from the automatic ones
OF_HEIGHTS = ("drusen_ascan_share", "drusen_mean_height_um")


def drawn_outline(surfaces: Surfaces, layout: Layout, grid: Grid) -> Outline:
    """Lines that a person drew, put in order and checked."""
    planes = Surfaces(*(np.atleast_2d(np.asarray(line, np.float32)) for line in vars(surfaces).values()))
    lines = np.stack(list(vars(checked_surfaces(planes, layout)).values()))
    ordered = ordered_surfaces(lines, np.isfinite(lines), layout.shape[1])
    if np.isnan(ordered.bm).all():
        raise InputError("no A-scan has both an RPE and BM")
    crossing = np.count_nonzero((np.diff(lines, axis=0) < -1).any(0))
    text = f"the corrected lines cross in {crossing} A-scans, where the lower one counts"
    doubts = [doubt("lines_cross", text)] * bool(crossing)
    return Outline(ordered, (*doubts, *shape_doubts(ordered, layout, grid.row_um_of(layout))))


class UseCorrectiond(Step):
    """From the `correction`, the `outline`. What the grader left alone keeps its sub-pixel rows."""

    reads = "correction"

    def __init__(self, rule: DrusenRule, grid: Grid) -> None:
        self.rule = rule
        self.grid = grid

    def apply(self, data: Case) -> Case:
        correction, layout = data["correction"], data["input"].layout
        if correction.files.keys() & {"disc", "cup"}:
            raise InputError("a scan is corrected through its mask or its surfaces", code="bad_correction")
        if len(correction.files) > 1:
            reason = "both its mask and its surfaces were corrected; keep one correction"
            raise InputError(reason, code="bad_correction")
        with reading(stored := correction.automatic["surfaces"]):
            automatic = Surfaces.absent(layout.shape[::2]) if stored is None else read_checked_surfaces(stored, layout)
        outline = Outline(automatic, tuple(found for found in correction.findings if found.level == "review"))
        for kind, path in correction.files.items():
            try:
                with reading(path):
                    read = self._from_mask if kind == "mask" else partial(self._from_lines, rows=correction.earlier)
                    surfaces, unread = read(path, automatic, layout)
                    outline = drawn_outline(surfaces, layout, self.grid)
            except InputError as error:
                raise InputError(f"the corrected {kind}: {error.reason}", code="bad_correction") from error
            misplaced = _place_doubts(outline.surfaces, automatic, self.grid.row_um_of(layout))
            standing = [found for found in correction.findings if found.code in OF_THE_EYE]
            doubts = [doubt("correction_unused", text) for text in unread]
            outline = replace(outline, findings=(*doubts, *misplaced, *outline.findings, *standing))
        return {"outline": replace(outline, findings=(*correction.remarks, *outline.findings))}

    def _from_lines(self, path: Path, automatic: Surfaces, layout: Layout, rows: Rows) -> tuple[Surfaces, list[str]]:
        """A line that the file lacks stays automatic, unless the file has replaced the automatic one."""
        drawn, unread = read_checked_surfaces(path, layout), []
        with np.load(path, allow_pickle=False) as archive:
            names, height = list(archive), archive.get("drusen_height")
        surfaces = replace(automatic, **{name: getattr(drawn, name) for name in names if name in SURFACE_NAMES})
        if others := [name for name in names if name not in (*SURFACE_NAMES, "drusen_height")]:
            unread += [f"of the corrected surfaces only {', '.join(SURFACE_NAMES)} are read, not {', '.join(others)}"]
        if height is not None and self._was_edited(np.atleast_2d(height), surfaces, layout, rows):
            unread += ["the corrected drusen_height is not read, as it follows from the lines; correct those"]
        return surfaces, unread

    def _was_edited(self, height: np.ndarray, surfaces: Surfaces, layout: Layout, rows: Rows) -> bool:
        """Whether it is neither these lines' nor an automatic one, of which the `rows` may be all that is left."""
        own = drusen_height_px(surfaces, self.rule, self.grid.row_um_of(layout))
        if height.shape == own.shape and np.allclose(height, own, atol=0.01, equal_nan=True):
            return False

        def is_of(row: Mapping[str, Any]) -> bool:
            measures = scan_measures(surfaces, height, Spacing(depth_um=row.get("depth_spacing_um")))
            return all(np.isclose(measures[name] or 0, row.get(name) or 0, rtol=1e-5) for name in OF_HEIGHTS)

        return not any(map(is_of, rows))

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


def _place_doubts(surfaces: Surfaces, automatic: Surfaces, row_um: float) -> list[Finding]:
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
        text = "the corrected lines do not follow the automatic ones, and may be mirrored or another scan's"
        return [doubt("correction_misplaced", text)]
    return []
