"""Measures against the geometry of paraboloids, circles and strips."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from eyebundles.oct.inference.surfaces import Surfaces
from eyebundles.oct.measures.drusen import DrusenRule, drusen_height_px, scan_measures
from eyebundles.oct.measures.fovea import Fovea, find_pits, only_pit, twin_pit_doubts
from eyebundles.oct.measures.regions import quadrant_names, region_measures
from eyebundles.oct.measures.single_drusen import number_drusen, single_drusen
from eyebundles.oct.measures.spacing import Spacing

SPACING, RULE = Spacing(10, 4, 20), DrusenRule(outer_rpe_offset_um=15, min_height_um=15, foot_height_um=4)
Y_UM, X_UM = np.ogrid[-3200:3201:20, -3200:3201:10]
CENTRE = Fovea(320, 160)


def dome(x, y, radius, height):
    return height * np.clip(1 - ((X_UM - x) ** 2 + (Y_UM - y) ** 2) / radius**2, 0, None)


def pit(x, y):
    return 100 * np.exp(-((X_UM - x) ** 2 + (Y_UM - y) ** 2) / (2 * 420**2))


def retina(lift_um=0 * X_UM * Y_UM, thickness_um=300):
    bm = np.full(lift_um.shape, 200.0)
    return Surfaces(bm - thickness_um / 4, bm - (15 + lift_um) / 4, bm)


def find_fovea(surfaces, spacing):
    return only_pit(find_pits(surfaces, spacing), spacing)


def height_px(lift_um):
    return drusen_height_px(retina(lift_um), RULE, 4)


def regions(height, fovea=CENTRE, spacing=SPACING, side=None, first_bscan=None):
    rows = region_measures(height, height + 50, spacing, fovea, quadrant_names(side, first_bscan))
    return {row["region"]: row for row in rows}


def test_a_paraboloid_above_its_foot():
    lift = dome(500, -300, 400, 80)
    area, mean = math.pi * 0.4**2 * (1 - 4 / 80), (80 + 4) / 2
    expected = {
        "drusen_area_mm2": area,
        "drusen_square_root_area_mm": area**0.5,
        "drusen_volume_mm3": area * mean / 1000,
        "drusen_cube_root_volume_mm": (area * mean / 1000) ** (1 / 3),
        "drusen_max_height_um": 80,
        "drusen_mean_height_um": mean,
        "thickness_um": 300,
    }
    measures = scan_measures(retina(lift), height_px(lift), SPACING)
    assert {name: measures[name] for name in expected} == pytest.approx(expected, rel=0.01)
    (druse,) = single_drusen(height_px(lift), 15 / 4, SPACING, CENTRE)
    assert (druse["ascan"], druse["bscan"]) == pytest.approx((370, 145))
    assert (druse["width_um"], druse["fovea_distance_um"]) == pytest.approx((800 * 0.95**0.5, 583.1), rel=0.02)
    assert (druse["area_mm2"], druse["volume_mm3"]) == pytest.approx((area, area * mean / 1000), rel=0.01)


def test_size_classes():
    lift = dome(0, -900, 30, 20) + dome(0, 0, 60, 30) + dome(0, 900, 80, 30)
    assert [druse["size_class"] for druse in single_drusen(height_px(lift), 3, SPACING)] == ["small", "medium", "large"]


@pytest.mark.parametrize(
    ("heights", "numbers"),
    [
        ([0, 5, 9, 4, 5, 8, 0], [0, 1, 1, 1, 2, 2, 0]),
        ([0, 5, 9, 6, 7, 8, 0], [0, 1, 1, 1, 1, 1, 0]),
        ([9, 7, 9, np.nan, 3, 0, 4], [1, 1, 1, 0, 2, 0, 3]),
        ([5, 5, 5], [1, 1, 1]),
    ],
)
def test_touching_drusen_part_only_at_a_deep_valley(heights, numbers):
    assert number_drusen(np.array([heights], float), 3).tolist() == [numbers]


@given(arrays(np.float32, (5, 9), elements=st.sampled_from([np.nan, 0, 0, 1, 4, 4.5, 9, 30])))
def test_every_ascan_in_a_druse_belongs_to_exactly_one(height):
    drusen = single_drusen(height, 3, SPACING)
    assert sum(druse["area_mm2"] for druse in drusen) == pytest.approx((height > 0).sum() * 200e-6)
    assert sum(druse["volume_mm3"] for druse in drusen) == pytest.approx(np.nansum(height) * 800e-9)


@pytest.mark.parametrize("bscan_step", [1, 12])
def test_a_flat_elevation_gives_each_regions_area_at_any_bscan_spacing(bscan_step):
    height, spacing = np.full((321, 641), 10.0)[::bscan_step], Spacing(10, 4, 20 * bscan_step)
    found = regions(height, Fovea(317.3, 158.4 / bscan_step), spacing)
    squares = {"circle_3mm": 1.5**2, "circle_5mm": 2.5**2, "central": 0.5**2, "inner": 2 / 4, "outer": 6.75 / 4}
    assert len(found) == 11
    for name, row in found.items():
        area = math.pi * squares.get(name, squares.get(name[:5]))
        assert (row["drusen_area_mm2"], row["drusen_volume_mm3"]) == pytest.approx((area, area * 0.04), rel=0.005)
        assert (row["covered_share"], row["thickness_um"]) == (1, 240)


def test_what_the_scan_or_its_retina_does_not_reach_is_not_covered():
    height = np.zeros((100, 641))  # a strip of 2 mm
    height[:, :320] = np.nan
    found = regions(height, Fovea(319.5, 49.5))
    strip_share = 2 * (math.asin(1 / 1.5) + math.sqrt(1.5**2 - 1) / 1.5**2) / math.pi
    assert found["circle_3mm"]["covered_share"] == pytest.approx(strip_share / 2, rel=0.005)
    assert list(found["outer_first_bscans"].values())[1:] == [0, None, None, None]


@pytest.mark.parametrize(
    ("side", "first_bscan", "fields"),
    [
        ("right", "superior", ["inner_nasal", "outer_superior"]),
        ("left", "inferior", ["inner_temporal", "outer_inferior"]),
        (None, None, ["inner_last_ascans", "outer_first_bscans"]),
    ],
)
def test_fields_have_anatomical_names_only_where_they_are_known(side, first_bscan, fields):
    found = regions(height_px(dome(1000, 0, 200, 50) + dome(0, -2200, 200, 50)), side=side, first_bscan=first_bscan)
    assert [name for name, row in found.items() if row["drusen_volume_mm3"] and "circle" not in name] == fields


@pytest.mark.parametrize("bscan_step", [1, 12])
def test_the_fovea_is_found_off_centre_beside_and_above_drusen(bscan_step):
    lift = dome(-1500, 1000, 500, 120) + dome(700, -500, 300, 70)
    surfaces = retina(lift, 300 - pit(620, -430) + 0.3 * lift).of_bscans(slice(None, None, bscan_step))
    fovea = find_fovea(surfaces, Spacing(10, 4, 20 * bscan_step))
    assert math.dist((fovea.ascan * 10 - 3200, fovea.bscan * 20 * bscan_step - 3200), (620, -430)) < 40


@pytest.mark.parametrize(
    "thickness",
    [300, 300 + X_UM / 40, 300 + pit(0, 0), 300 - pit(0, 3400), 300 - pit(-1500, 0) - pit(1500, 0), np.nan],
    ids=["flat", "slope", "swollen", "off the scan", "two pits", "no retina"],
)
def test_no_fovea_is_invented(thickness):
    assert find_fovea(retina(thickness_um=thickness), SPACING) is None


@pytest.mark.parametrize(("second", "doubts"), [((0, 1500), 1), ((0, -300), 0), ((2000, -1500), 0)])
def test_two_pits_a_scans_height_apart_are_a_doubt(second, doubts):
    pits = find_pits(retina(thickness_um=300 - pit(0, -1500) - pit(*second)), SPACING)
    assert ["B-scans 86 and 236" in doubt for doubt in twin_pit_doubts(pits, SPACING)] == [True] * doubts
