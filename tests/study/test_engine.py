import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from monai.data import DataLoader

from eyebundles.core.errors import InputError, reading
from eyebundles.study.engine import CaseDataset, CaseEvaluator

NETWORK = torch.nn.Linear(1, 1)


def test_an_input_that_breaks_the_network_fails_alone():
    def inferer(images, network):
        if max(images) > 10:
            raise torch.OutOfMemoryError("out of memory")
        return [2 * image for image in images]

    cases = [{"source": size, "image": size} for size in (1, 99, 3)]
    loader = DataLoader(cases, batch_size=3, collate_fn=list)
    evaluator = CaseEvaluator(
        device="cpu", val_data_loader=loader, network=NETWORK, inferer=inferer, postprocessing=dict
    )
    evaluator.run()
    cases = evaluator.state.output
    assert [case.get("pred") for case in cases] == [2, None, 6]
    assert cases[1]["failure"].code == "out_of_memory"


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
    loader = DataLoader([{"source": number, "image": number} for number in range(3)], collate_fn=list)
    evaluator = CaseEvaluator(
        device="cpu", val_data_loader=loader, network=NETWORK, inferer=inferer, postprocessing=dict
    )
    evaluator.case_handlers.append(handled.append)
    with pytest.raises(KeyboardInterrupt):
        evaluator.run()
    ended.set()
    shutdown(*pools)
    assert handled == []


@pytest.mark.parametrize(
    "allocate", [lambda: bytearray(1 << 50), lambda: np.empty(1 << 50, bool), lambda: torch.empty(1 << 50)]
)
@pytest.mark.parametrize("blames_the_file", [False, True])
def test_a_row_says_that_memory_ran_out(allocate, blames_the_file, caplog):
    def load(_):
        with reading("a.png"):
            try:
                allocate()
            except Exception:
                if blames_the_file:
                    raise InputError("damaged") from None
                raise

    assert CaseDataset([{"source": "a.png"}], load)[0]["failure"].text.startswith("memory ran out; close")
    assert "Unexpected" not in caplog.text
