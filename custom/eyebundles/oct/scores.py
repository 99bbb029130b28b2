"""What is scored for each scan, for each eye over its visits, and for a set of eyes."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from eyebundles.core.case import Case, case_status
from eyebundles.evaluation.tables import Scores, Statistic, agreement
from eyebundles.oct.inference.surfaces import Surfaces
from eyebundles.oct.measures.drusen import DrusenRule, drusen_height_px, drusen_volume_mm3
from eyebundles.oct.measures.spacing import scaled

OVERLAPS = ("drusen_dice", "drusen_precision", "drusen_recall")
LINES = ("ilm", "rpe", "outer_rpe", "bm")
ERRORS = {unit: [f"{line}_error_{unit}" for line in LINES] for unit in ("px", "um")}
VOLUMES = ("volume_mm3", "reference_volume_mm3")

HEADLINE = {name: Statistic.mean(name) for name in (*OVERLAPS, *ERRORS["px"], "missed_share")}
STATISTICS = {
    **HEADLINE,
    **{name: Statistic.mean(name) for name in ERRORS["um"]},
    **agreement("volume", VOLUMES),
}


def predicted(case: Case) -> Surfaces:
    """Absent everywhere in a failed scan."""
    return Surfaces.absent(case["label"].bm.shape) if "failure" in case else case["outline"].surfaces


def _has_lines(case: Case) -> bool:
    return "failure" in case or case["outline"].has_lines


def line_errors(case: Case, name: str, offset_px: float = 0) -> np.ndarray:
    """The absolute errors in pixels, where the line is both labelled and found. `offset_px` places `outer_rpe`."""
    found, truth = (
        surfaces.outer_rpe(offset_px) if name == "outer_rpe" else getattr(surfaces, name)
        for surfaces in (predicted(case), case["label"])
    )
    errors = np.abs(found - truth, dtype=np.float64)
    return errors[np.isfinite(errors) & _has_lines(case)]


def missed_ascans(case: Case) -> tuple[int, int]:
    """How many A-scans with a labelled BM lack the RPE or BM, and how many have the label."""
    found, labelled = predicted(case), np.isfinite(case["label"].bm) & _has_lines(case)
    return int(np.isnan(found.rpe + found.bm)[labelled].sum()), int(labelled.sum())


def drusen_areas(case: Case, offset_px: float) -> tuple[float, float, float]:
    """The exact shared, found and true areas between `rpe + offset_px` and `bm`, in the labelled A-scans."""

    def area(top: np.ndarray, bottom: np.ndarray) -> float:
        return float(np.nansum(np.clip(bottom - top - offset_px, 0, None), dtype=np.float64))

    found, truth = predicted(case), case["label"]
    labelled = np.isfinite(truth.rpe + truth.bm)
    shared = area(np.maximum(found.rpe, truth.rpe), np.minimum(found.bm, truth.bm))
    return shared, area(found.rpe[labelled], found.bm[labelled]), area(truth.rpe, truth.bm)


def scan_scores(case: Case, rule: DrusenRule, row_um: float) -> Scores:
    """None for what the label or the spacing does not allow. `row_um` is for the rule, if the scan has no spacing."""
    spacing, truth = case["input"].layout.spacing, case["label"]
    row_um = spacing.depth_um or row_um
    offset_px = rule.outer_rpe_offset_um / row_um
    shared, found, true = drusen_areas(case, offset_px)
    ratios = dict(zip(OVERLAPS, [(2 * shared, found + true), (shared, found), (shared, true)], strict=True))
    height = drusen_height_px(truth, rule, row_um)
    if not np.any(height > 0):  # only noise lies between the lines of an eye without drusen
        ratios = {}
    ratios["missed_share"] = missed_ascans(case)
    row: Scores = {name: case.get(name) for name in ("source", "bscans", "patient", "side")}
    row |= {"status": case_status(case)} | {name: part / whole for name, (part, whole) in ratios.items() if whole}
    for line in LINES:
        if (errors := line_errors(case, line, offset_px)).size:
            row |= {f"{line}_error_px": errors.mean(), f"{line}_error_um": scaled(errors.mean(), spacing.depth_um)}
    if np.isfinite(height).any() and "failure" not in case:
        measured = np.where(np.isnan(height), np.nan, drusen_height_px(predicted(case), rule, row_um))
        row |= {name: drusen_volume_mm3(part, spacing) for name, part in zip(VOLUMES, (measured, height), strict=True)}
    return row


def eye_scores(scans: Sequence[Scores]) -> list[Scores]:
    """Each score's mean over an eye's scans. A patient's scans without a side count as one eye."""
    eyes = defaultdict(list)
    for scan in scans:
        eyes[scan["patient"], scan["side"]].append(scan)
    rows = []
    for (patient, side), visits in eyes.items():
        row: Scores = {"patient": patient, "side": side, "scans": len(visits)}
        for name in (*OVERLAPS, *ERRORS["px"], *ERRORS["um"], "missed_share", *VOLUMES):
            if not math.isnan(mean := Statistic.mean(name).value(visits)):
                row[name] = mean
        rows.append(row)
    return rows
