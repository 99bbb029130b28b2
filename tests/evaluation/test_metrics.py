import math

from eyebundles.evaluation.metrics import AreaUnderCurve, StatusShare


def computed(metric, cases):
    metric.update(cases)
    return metric.compute()


def scored(score, ill):
    return {"result": {"p": score}, "ill": ill}


def test_auc_counts_ordered_pairs_and_ignores_unlabelled_cases():
    cases = [scored(0.1, 0), scored(0.4, 0), scored(0.35, 1), scored(0.8, 1), {"result": {"p": 0.9}}]
    assert computed(AreaUnderCurve("p", "ill"), cases) == 0.75


def test_a_failed_case_counts_against_the_auc():
    assert computed(AreaUnderCurve("p", "ill"), [scored(0.1, 0), scored(0.8, 1), {"failure": "x", "ill": 1}]) == 0.5


def test_auc_of_one_class_is_unknown():
    assert math.isnan(computed(AreaUnderCurve("p", "ill"), [scored(0.1, 0), scored(0.2, 0)]))


def test_status_share():
    assert computed(StatusShare("review"), [{}, {"doubts": ["x"]}, {"doubts": ["x"], "failure": "y"}, {}]) == 0.25
