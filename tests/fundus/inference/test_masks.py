import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from eyebundles.fundus.inference.masks import draw_mask, region_probabilities
from eyebundles.fundus.inference.views import Square, cut_view
from eyebundles.fundus.io.reading import Frame
from eyebundles.fundus.measures.regions import strongest_region
from helpers import dice, ellipse


@given(st.integers(5, 195), st.integers(5, 295), st.integers(90, 200), st.sampled_from([1, 2, 4]))
def test_a_view_maps_back_to_where_it_was_cut(row, column, side, scale):
    disc = ellipse((200, 300), (row, column), (30, 20))
    square = Square.around(row + 4, column - 6, side)
    share = cut_view(torch.from_numpy(disc * np.uint8(255))[None], square, 160)[0]
    logits = torch.stack([1 - share, share, torch.full_like(share, -9)]) * 10
    mask = draw_mask(logits, square, Frame((207 * scale, 311 * scale), scale, top=7, left=11))
    expected = np.pad(disc, ((7, 0), (11, 0))).repeat(scale, 0).repeat(scale, 1)
    assert dice(mask == 1, expected) > 0.985


@given(st.integers(0, 1000))
def test_any_logits_give_one_disc_and_at_most_one_cup_without_holes(seed):
    logits = ndimage.gaussian_filter(np.random.default_rng(seed).normal(0, 40, (3, 64, 64)), (0, 3, 3))
    mask = draw_mask(torch.from_numpy(logits), Square(3, 5, 80), Frame((100, 120)))
    assert ndimage.label(mask > 0)[1] == 1
    assert ndimage.label(mask == 2)[1] <= 1
    for region in (mask > 0, mask == 2):
        assert np.array_equal(ndimage.binary_fill_holes(region), region)


@given(st.integers(0, 1000), st.integers(20, 300))
def test_enlarging_around_the_disc_equals_enlarging_the_whole_view(seed, side):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(0, 9, (3, 64, 64)), (0, 2, 2))
    inside = ellipse((64, 64), (seed % 64, 30), (12, 17))
    logits = torch.from_numpy(noise + np.array([8, 0, 0])[:, None, None] * np.where(inside, -1, 1))
    square, frame = Square(0, 0, side), Frame((side, side))
    disc_probability, cup_probability = region_probabilities(logits, square, frame)
    disc = strongest_region(disc_probability)
    expected = disc.astype(np.uint8) + strongest_region(cup_probability * disc)
    assert np.array_equal(draw_mask(logits, square, frame), expected)
