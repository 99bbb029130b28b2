import numpy as np
import pytest

from eyebundles.core.findings import failure
from eyebundles.oct.inference.surfaces import Surfaces
from eyebundles.oct.io.layout import Layout
from eyebundles.oct.measures.drusen import DrusenRule
from eyebundles.oct.measures.spacing import Spacing
from eyebundles.oct.scores import eye_scores, scan_scores
from eyebundles.oct.types import Outline
from helpers import blank_scan


def scored(truth, found, **more):
    def lifted(heights):
        heights = np.array([heights, heights], float)
        return Surfaces(10 + 0 * heights, 37 - heights, 40 + 0 * heights)

    scan = blank_scan(Layout((2, 64, 4), Spacing(10, 5, 100)))
    case = {"input": scan, "label": lifted(truth), "outline": Outline(lifted(found))}
    return scan_scores(case | more, DrusenRule(15, 15, 4), 3.872)


def test_a_scans_scores_by_hand():
    row = scored([8, 4, 0, np.nan], [6, 0, 4, 9])
    expected = {"drusen_dice": 12 / 22, "drusen_precision": 6 / 10, "drusen_recall": 6 / 12}
    expected |= {"outer_rpe_error_px": 10 / 3, "rpe_error_um": 50 / 3, "bm_error_px": 0}
    expected |= {"volume_mm3": 20 * 5e-6, "reference_volume_mm3": 24 * 5e-6}
    assert {name: row[name] for name in expected} == pytest.approx(expected)


def test_an_eye_without_drusen_has_a_volume_error_and_no_overlap():
    row = scored([0, 1, 0, 0], [0, 5, 0, 0])
    assert ("drusen_dice" in row, row["reference_volume_mm3"], row["volume_mm3"]) == (False, 0, pytest.approx(5e-5))


def test_a_lost_rpe_is_missed_and_a_failed_scan_has_no_volume():
    flat = np.full((2, 4), 40.0)
    lost = Outline(Surfaces(flat, flat * [1, np.nan, np.nan, np.nan], flat))
    assert scored([8] * 4, [8] * 4, outline=lost)["missed_share"] == 0.75
    failed = scored([8] * 4, [8] * 4, outline=None, failure=failure("no_retina", "no retina found"))
    assert (failed["drusen_dice"], failed["missed_share"], "volume_mm3" in failed) == (0, 1, False)


def test_visits_are_averaged_within_each_eye_first():
    visits = [("a", "left", 1), ("a", "left", 3), ("a", "left", None), ("a", "right", 5), ("b", None, 7)]
    eyes = eye_scores([{"patient": patient, "side": side, "bm_error_px": error} for patient, side, error in visits])
    assert [(eye["scans"], eye["bm_error_px"]) for eye in eyes] == [(3, 2), (1, 5), (1, 7)]
