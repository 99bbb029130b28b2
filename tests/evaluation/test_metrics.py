from eyebundles.evaluation.metrics import StatusShare


def computed(metric, cases):
    metric.update(cases)
    return metric.compute()


def test_status_share():
    assert computed(StatusShare("review"), [{}, {"doubts": ["x"]}, {"doubts": ["x"], "failure": "y"}, {}]) == 0.25
