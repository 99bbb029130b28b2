import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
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


def test_workers_that_outlive_a_second_ctrl_c_handle_no_case(monkeypatch):
    ended, handled, pools, shutdown = threading.Event(), [], [], ThreadPoolExecutor.shutdown

    def inferer(images, network):
        if images == [0]:
            raise KeyboardInterrupt
        assert ended.wait(30)
        return images

    def interrupted(pool, **_):
        pools.append(pool)
        raise KeyboardInterrupt

    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    monkeypatch.setattr(torch, "set_num_threads", lambda _: None)
    monkeypatch.setattr(ThreadPoolExecutor, "shutdown", interrupted)
    loader = DataLoader([{"source": number, "image": number} for number in range(3)])
    evaluator = CaseEvaluator(
        device="cpu", val_data_loader=loader, network=torch.nn.Identity(), inferer=inferer, postprocessing=dict
    )
    evaluator.case_handlers.append(handled.append)
    with pytest.raises(KeyboardInterrupt):
        evaluator.run()
    ended.set()
    shutdown(*pools)
    assert handled == []
