import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eyebundles.fundus.inference.views import Circle
from eyebundles.fundus.measures.asymmetry import add_cdr_asymmetry
from eyebundles.fundus.measures.disc import ANGLES_DEG, RimProfile, rim_measures, shape_measures
from eyebundles.fundus.measures.side import side_in_image
from helpers import codes, ellipse

SHAPE, CENTRE = (260, 300), (130, 140)


def eye(disc_radii, cup_radii, cup_offset=(0, 0)):
    return ellipse(SHAPE, CENTRE, disc_radii).astype(np.uint8) + ellipse(SHAPE, np.add(CENTRE, cup_offset), cup_radii)


def test_two_ellipses_give_their_ratios_sizes_and_centres():
    measures = shape_measures(eye((100, 80), (60, 30), (5, -10)), top=1000, left=2000)
    assert measures == pytest.approx(
        {
            "vertical_cdr": 121 / 201,
            "horizontal_cdr": 61 / 161,
            "area_cdr": 60 * 30 / (100 * 80),
            "disc_height_px": 201,
            "disc_width_px": 161,
            "disc_area_px": math.pi * 100 * 80,
            "disc_x_px": 2140,
            "disc_y_px": 1130,
            "cup_height_px": 121,
            "cup_width_px": 61,
            "cup_area_px": math.pi * 60 * 30,
            "cup_x_px": 2130,
            "cup_y_px": 1135,
        },
        rel=0.003,
    )
    assert (measures["cup_x_px"], measures["cup_y_px"]) == (2130, 1135)


@given(st.integers(35, 65), st.integers(-20, 20), st.integers(-20, 20))
def test_the_rim_profile_of_two_circles_follows_the_formula(cup_radius, down, across):
    profile = RimProfile.of(eye((100, 100), (cup_radius, cup_radius), (down, across)))
    along = across * np.sin(np.radians(ANGLES_DEG)) - down * np.cos(np.radians(ANGLES_DEG))
    cup_edge = along + np.sqrt(cup_radius**2 - down**2 - across**2 + along**2)
    assert profile.rim_px == pytest.approx(100 - cup_edge, abs=1.5)
    assert profile.disc_diameter_px == pytest.approx(np.full(72, 200), abs=1.5)


def test_nasal_and_temporal_follow_the_side_and_are_unknown_without_it():
    profile = RimProfile.of(eye((100, 100), (40, 50), (-5, -15)))  # thick below, thinnest on the left
    right, left, unknown = (rim_measures(profile, side) for side in ("right", "left", None))
    widths = [right[f"rim_{name}_px"] for name in ("inferior", "superior", "nasal", "temporal")]
    assert widths == pytest.approx([67, 57, 66, 36], abs=1.5)
    assert (left["rim_nasal_px"], left["rim_temporal_px"]) == (right["rim_temporal_px"], right["rim_nasal_px"])
    assert (unknown["rim_nasal_px"], unknown["rim_temporal_px"], unknown["isnt_holds"]) == (None, None, None)
    assert unknown["rim_to_disc_ratio"] == pytest.approx(34.5 / 200, abs=0.005)
    assert 270 <= unknown["thinnest_rim_deg"] <= 295


def test_the_isnt_rule():
    profile = RimProfile.of(eye((100, 100), (35, 55), (-3, -8)))
    assert [rim_measures(profile, side)["isnt_holds"] for side in ("right", "left")] == [True, False]


def test_without_a_cup_the_rim_is_the_radius_and_the_cup_has_no_centre():
    mask = ellipse(SHAPE, CENTRE, (100, 100)).astype(np.uint8)
    assert rim_measures(RimProfile.of(mask), None)["rim_to_disc_ratio"] == pytest.approx(0.5, abs=0.005)
    assert shape_measures(mask)["cup_x_px"] is None


@pytest.mark.parametrize(
    ("logit", "column", "side"),
    [
        (5, 500, "right"),
        (-5, 500, "left"),
        (5, 850, "right"),
        (5, 150, None),
        (1, 850, None),
        (None, 850, None),
        (3, 850, "right"),
        (3, 500, None),
    ],
)
def test_the_image_tells_the_side_only_when_sure_and_not_contradicted(logit, column, side):
    assert side_in_image(logit, Circle(500, column, 150), (1000, 1000)) == side


def test_asymmetry_needs_exactly_one_eye_of_each_side():
    eyes = [("a", "left", 0.3), ("b", "left", 0.3), ("b", None, 0.5), ("a", "right", 0.55), (None, "left", 0.3)]
    eyes += [(None, "right", 0.4), ("c", "left", 0.2), ("c", "right", 0.2), ("c", "right", 0.7)]
    blank = {"status": "ok", "remarks": (), "cdr_asymmetry": None}
    rows = [{**blank, "patient": patient, "side": side, "vertical_cdr": cdr} for patient, side, cdr in eyes]
    rows[0]["status"] = "review"
    add_cdr_asymmetry(rows)
    assert [row["cdr_asymmetry"] for row in rows] == pytest.approx([0.25, None, None, 0.25, *[None] * 5])
    assert {index: codes(row["remarks"]) for index, row in enumerate(rows) if row["remarks"]} == {
        3: ["fellow_eye_in_doubt"],
        **{index: ["no_pair"] for index in (1, 2, 6, 7, 8)},
    }
