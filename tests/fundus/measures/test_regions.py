import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage

from eyebundles.fundus.measures.regions import bounding_box, dilated, eroded, strongest_region
from helpers import ellipse

REGIONS = arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=12))


@given(REGIONS, st.integers(1, 3), st.booleans())
def test_morphology_equals_scipys(region, steps, diagonal):
    structure, before = ndimage.generate_binary_structure(2, 1 + diagonal), region.copy()
    for ours, theirs in ((dilated, ndimage.binary_dilation), (eroded, ndimage.binary_erosion)):
        assert np.array_equal(ours(region, steps, diagonal=diagonal), theirs(region, structure, steps))
    assert np.array_equal(region, before)


@given(REGIONS)
def test_the_strongest_of_equally_sure_regions_is_the_largest_without_its_holes(region):
    parts, count = ndimage.label(region)
    largest = parts == 1 + np.bincount(parts.ravel())[1:].argmax() if count else region
    assert np.array_equal(strongest_region(region.astype(float)), ndimage.binary_fill_holes(largest))


def test_runs_that_touch_only_at_a_corner_are_two_regions():
    assert strongest_region(np.array([[1.0, 1, 0], [0, 0, 1]])).tolist() == [[True, True, False], [False] * 3]


def test_a_box_holds_the_region_and_its_margin_within_the_array():
    region = ellipse((30, 40), (4, 20), (3, 5))
    assert (bounding_box(region), bounding_box(region, 2)) == (np.s_[1:8, 15:26], np.s_[0:10, 13:28])
    assert region[bounding_box(region & False)].size == 0
