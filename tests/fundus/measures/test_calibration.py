import numpy as np
import pytest
from scipy.special import logit
from scipy.stats import norm

from eyebundles.fundus.measures.calibration import Calibration


def test_two_normal_distributions_give_bayes_rule_at_the_stated_prevalence():
    """With unit variances and means of 0 and 2, the log likelihood ratio is 2x - 2."""
    ill = np.arange(40_000) < 16_000
    fit = Calibration.fit(np.random.default_rng(0).normal(2 * ill), ill, prevalence=0.1, specificity=0.9)
    assert (fit.slope, fit.intercept) == pytest.approx((2, -2 + logit(0.1)), abs=0.06)
    assert logit(fit.referral_threshold) == pytest.approx(2 * norm.ppf(0.9) - 2 + logit(0.1), abs=0.06)


def test_a_few_separable_cases_give_no_certainty():
    ill = np.arange(10) >= 5
    fit = Calibration.fit(np.where(ill, 1.0, -1.0), ill, prevalence=0.5, specificity=0.9)
    assert fit.probability(1, 0.6) == pytest.approx(6 / 7, abs=1e-4)


def test_scores_that_rank_backwards_give_no_threshold():
    assert np.isnan(Calibration.fit(-np.arange(10.0), np.arange(10) >= 5, 0.1, 0.9).referral_threshold)
