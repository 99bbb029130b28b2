import numpy as np
import pytest

from eyebundles.oct.inference.surfaces import Surfaces
from eyebundles.oct.io.layout import Layout
from eyebundles.oct.measures.drusen import DrusenRule, drusen_height_px, drusen_volume_mm3, label_volume
from eyebundles.oct.measures.spacing import Spacing
from eyebundles.oct.metrics import DrusenDice, MissedShare, SurfaceError
from eyebundles.oct.types import Outline
from helpers import blank_scan

RULE = DrusenRule(outer_rpe_offset_um=15, min_height_um=15, foot_height_um=2)  # 3, 3 and 0.4 px, at 5 µm a row


def lifted(elevation, bm=40.0):
    elevation = np.atleast_2d(elevation)
    return Surfaces(np.full(elevation.shape, 10.0), bm - 3 - elevation, bm + 0 * elevation)


def test_only_an_elevation_that_reaches_the_minimum_is_a_druse_and_it_counts_down_to_its_foot():
    height = drusen_height_px(lifted([0, 1, 2.9, 0, 1, 3, 0.5, 0.3, 1, -1, np.nan]), RULE, 5)
    np.testing.assert_allclose(height, [[0, 0, 0, 0, 1, 3, 0.5, 0, 0, 0, np.nan]])


def test_an_elevation_over_most_of_the_scan_is_not_taken_for_normal():
    height = drusen_height_px(lifted(np.tile([10.0] * 64 + [0] * 36, (10, 1))), RULE, 5)
    assert drusen_volume_mm3(height, Spacing(10, 5, 100)) == pytest.approx(0.64 * 0.05 * 1)


def test_the_phantoms_true_lines_give_its_analytic_volume(phantom):
    height = drusen_height_px(phantom.surfaces, RULE, phantom.spacing_um[1])
    assert drusen_volume_mm3(height, Spacing(*phantom.spacing_um)) == pytest.approx(phantom.drusen_volume_mm3, rel=0.01)


@pytest.mark.parametrize(("bscans", "spacing"), [(1, Spacing(10, 5, 100)), (3, Spacing(10, 5)), (3, Spacing())])
def test_no_volume_without_a_volume_and_its_spacing(bscans, spacing):
    assert drusen_volume_mm3(np.ones((bscans, 4)), spacing) is None


def test_labels_follow_voxel_centres():
    surfaces = Surfaces(*np.array([[[0.6, 1.0, np.nan]], [[2.5, 4.2, np.nan]], [[6.5, 6.0, np.nan]]]))
    labels = label_volume(surfaces, np.array([[2.0, 0, np.nan]]), 8)
    assert labels[0].T.tolist() == [[0, 1, 1, 2, 2, 3, 3, 0], [0, 1, 1, 1, 1, 2, 0, 0], [0] * 8]


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        (SurfaceError("rpe"), (1 + 3) / 2),
        (SurfaceError("bm"), 1),
        (MissedShare(), 1 / 3),
        (DrusenDice(6, 2.5), 2 * 3 / 15),
    ],
)
def test_scores_by_hand(metric, expected):
    scan, found = blank_scan(Layout((1, 64, 4), Spacing(depth_um=5))), Outline(lifted([4, 4, np.nan, 9], bm=41))
    metric.update([{"input": scan, "label": lifted([4, 0, 3, np.nan]), "outline": found}])
    assert metric.compute() == pytest.approx(expected)
