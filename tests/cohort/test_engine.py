import torch
from monai.data import DataLoader

from eyebundles.cohort.engine import CaseEvaluator


def test_an_input_that_breaks_the_network_fails_alone():
    def inferer(images, network):
        if max(images) > 10:
            raise torch.OutOfMemoryError("out of memory")
        return [2 * image for image in images]

    cases = [{"source": size, "image": size} for size in (1, 99, 3)]
    CaseEvaluator(
        device="cpu",
        val_data_loader=DataLoader(cases, batch_size=3),
        network=torch.nn.Identity(),
        inferer=inferer,
        postprocessing=dict,
    ).run()
    assert [case.get("pred") for case in cases] == [2, None, 6]
    assert "out of memory" in cases[1]["failure"]
