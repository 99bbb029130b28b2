from eyebundles.core.findings import doubt, failure, note
from eyebundles.core.prediction import Prediction
from eyebundles.evaluation.metrics import StatusShare


def computed(metric, cases):
    metric.update(cases)
    return metric.compute()


def test_status_share():
    plain, noted, doubted = ({"result": Prediction(remarks=said)} for said in ((), (note("x", ""),), (doubt("x", ""),)))
    assert computed(StatusShare("review"), [plain, doubted, doubted | {"failure": failure("y", "")}, noted]) == 0.25
