import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eyebundles.core.errors import InputError
from eyebundles.evaluation import statistics as stats
from eyebundles.evaluation.figures import precision_recall
from eyebundles.evaluation.tables import Statistic, compare, require_same_cases, summarise


@given(st.lists(st.integers(0, 5), min_size=1), st.lists(st.integers(0, 5), min_size=1))
def test_the_auc_is_the_share_of_pairs_in_order_with_ties_as_half(well, ill):
    expected = np.mean([(a < b) + (a == b) / 2 for a in well for b in ill])
    assert stats.auc(np.array(well + ill), np.array([0] * len(well) + [1] * len(ill))) == pytest.approx(expected)


def test_sensitivity_is_read_off_the_curve():
    well = np.arange(20)  # three of them may be above the threshold
    assert stats.sensitivity_at(np.r_[well, 15.5, 16.5, 17.5, 30], np.arange(24) >= 20) == 0.75
    assert stats.sensitivity_at(np.zeros(24), np.arange(24) >= 20) == pytest.approx(0.15)
    assert math.isnan(stats.sensitivity_at(well, np.zeros(20)))


def test_agreement_by_hand():
    """The mean squares are 8 between raters and 1/3 of error."""
    measured, reference = np.array([3.0, 4, 7, 8]), np.array([1.0, 3, 4, 6])
    subjects = 2 * np.var((measured + reference) / 2, ddof=1)
    assert stats.icc(measured, reference) == pytest.approx((subjects - 1 / 3) / (subjects + 1 / 3 + (8 - 1 / 3) / 2))
    assert stats.bland_altman(measured, reference) == pytest.approx(2 + 1.96 * math.sqrt(2 / 3) * np.array([0, -1, 1]))


def test_precision_and_recall_by_hand():
    precision, recall = precision_recall(np.array([[90, 6, 1, 0], [1, 3, 4, 0]]))
    assert precision == pytest.approx([4 / 5, 7 / 14, 8 / 105])
    assert recall == pytest.approx([4 / 8, 7 / 8, 1])


def rows(values, patients=None):
    patients = range(len(values)) if patients is None else patients
    return [{"source": i, "patient": str(p), "x": x} for i, (x, p) in enumerate(zip(values, patients, strict=True))]


MEAN = {"x": Statistic.mean("x")}


def test_an_interval_has_the_standard_errors_width_however_often_a_patient_is_repeated():
    values = np.random.default_rng(0).normal(5, 2, 100)
    for table in (rows(values), rows(values.repeat(4), np.arange(100).repeat(4))):
        (summary,) = summarise(table, MEAN)
        assert summary["high"] - summary["low"] == pytest.approx(2 * 1.96 * values.std() / 10, rel=0.07)
        assert summary["sd"] == pytest.approx(values.std(ddof=1), rel=0.01)


def test_a_comparison_pairs_cases_and_gives_wilcoxons_exact_p():
    first = np.array([10.0, 50, 20, 90, 30, 70])
    (result,) = compare(*require_same_cases(rows(first), rows(first + np.arange(1, 7) / 10)[::-1]), MEAN)
    assert (result["difference"], result["wilcoxon_p"]) == pytest.approx((0.35, 2 / 2**6))
    assert 0.1 < result["low"] < result["high"] < 0.6
    assert compare(rows(first), rows(first), MEAN)[0]["wilcoxon_p"] == 1
    with pytest.raises(InputError, match="same images"):
        require_same_cases(rows(first), rows(first[1:]))
