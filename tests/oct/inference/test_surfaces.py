import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from eyebundles.oct.inference.grid import Grid, prepare_bscan
from eyebundles.oct.inference.lines import SoftmaxLines
from eyebundles.oct.inference.surfaces import extract_rows, fluid_rows, leaps, ordered_surfaces
from eyebundles.oct.inference.transforms import LoadScand
from eyebundles.oct.io.layout import Layout
from eyebundles.oct.measures.spacing import Spacing


@given(st.floats(8, 90), st.floats(1, 2))
def test_a_gaussian_gives_its_centre_and_width_despite_a_faint_far_peak(centre, sigma):
    logits = 10 - 0.5 * ((torch.arange(200.0) - centre) / sigma) ** 2
    logits[190] = 6
    row, spread, presence = extract_rows(logits[:, None])[:, 0]
    assert row == pytest.approx(centre, abs=0.05)
    assert spread == pytest.approx(1.349 * sigma, abs=0.15)
    assert presence > 0.999


def test_a_column_without_a_peak_has_no_surface():
    assert extract_rows(torch.full((100, 1), -12.0))[2] < 0.01


@given(arrays(float, (3, 2, 5), elements=st.floats(-9, 120)), arrays(bool, (3, 2, 5)))
def test_surfaces_are_ordered_and_inside_the_scan(rows, present):
    surfaces = ordered_surfaces(rows, present, 100)
    assert not (np.diff([np.zeros((2, 5)), *vars(surfaces).values(), np.full((2, 5), 99)], axis=0) < 0).any()
    assert np.array_equal(np.isfinite(surfaces.bm), present[1] & present[2])


@pytest.mark.parametrize("spacing", [Spacing(5.7, 2.0), Spacing(11.3, 3.872), Spacing(30, 5.0), Spacing()])
def test_a_line_survives_the_trip_through_the_networks_grid(spacing):
    line = 100.3 + 0.1 * np.arange(400)
    scan = 150 * np.exp(-0.5 * ((np.arange(300)[:, None] - line) / 9) ** 2)[None]
    case = LoadScand(Grid(3.872, 22.5))({"image": scan, "spacing": spacing.known})
    logits = (case["image"].as_tensor() * 255).log() + 5
    rows, spread, presence = extract_rows(logits.expand(3, -1, -1, -1)).numpy()
    lines = SoftmaxLines(rows, np.concatenate([spread, presence, 0 * rows[:1]]))
    found = lines.outline(logits.shape[2], case["input"].layout, 3.872).surfaces
    np.testing.assert_allclose(found.bm[0, 4:-4], line[4:-4], atol=0.1)


def test_bit_depth_and_white_wedges_do_not_change_what_the_network_sees(phantom):
    bscan = np.minimum(phantom.voxels[3], 250)
    wedge = np.arange(256)[:, None] < np.arange(384) / 20
    clean = prepare_bscan(np.where(wedge, 0, bscan), (256, 192)).int()
    for variant in (
        np.where(wedge, 255, bscan),
        np.where(wedge, 0, bscan) * 257.0,
        np.where(wedge, np.nan, bscan / 255),
    ):
        assert (prepare_bscan(variant, (256, 192)) - clean).abs().max() <= 1


@pytest.mark.parametrize(("ascans", "columns"), [(256, 256), (512, 256), (760, 384), (768, 384), (1536, 384)])
def test_spectralis_widths_without_a_spacing_land_on_their_true_scale(ascans, columns):
    assert Grid(3.872, 22.5).size_for(Layout((1, 496, ascans))) == (496, columns)


def test_fluid_is_what_the_region_marks_between_the_ilm_and_the_rpe():
    surfaces = torch.zeros(3, 3, 1, 2)
    surfaces[0], surfaces[2, :, 0, 0] = torch.tensor([10.5, 40.5, 50])[:, None, None], 1
    assert fluid_rows(torch.ones(1, 60, 2), surfaces).tolist() == [[26, 0]]  # rows 11 to 36, where there is a retina


@pytest.mark.parametrize(
    ("heights", "leaping"),
    [
        ([4, 4, 30, 31, 20, 9, 4], [2, 3, 4]),  # to a bright focus
        ([np.nan, 40, 42, 4, 4], [1, 2]),  # at the nerve head
        ([4, 14, 22, 26, 22, 14, 4], []),  # a steep druse
        ([4, 18, 28, 34, 28, 18, 4], []),  # a steeper dome
        ([4, *[30] * 40, 4], []),  # a detachment
    ],
)
def test_a_short_block_is_a_leap_and_a_dome_is_not(heights, leaping):
    assert np.flatnonzero(leaps(np.array([heights], float))).tolist() == leaping
