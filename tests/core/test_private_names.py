"""The plain paths, on a torch and a MONAI that lack the private names."""

from types import SimpleNamespace

import pytest
import torch
from monai.data import DataLoader, Dataset
from monai.transforms import Lambdad
from torch import nn

from eyebundles.core import private_names
from eyebundles.core.fused import Fused, for_inference
from eyebundles.fundus.networks.convnext import ConvNeXtNet
from eyebundles.training.loader import SharedMemoryLoader
from eyebundles.training.trainer import MultiTaskTrainer


def test_the_tested_torch_has_the_names():
    assert private_names.keeping_compiled_activations() is not None
    assert private_names.onednn_operators() or not torch.cpu.get_capabilities().get("avx2")


def test_without_onednns_operators_plain_layers_give_the_same_output(monkeypatch):
    network, images = ConvNeXtNet().eval(), torch.rand(1, 3, 64, 64)
    monkeypatch.setattr(torch.ops, "mkldnn", SimpleNamespace())
    plain = for_inference(network)
    assert not any(isinstance(module, Fused | nn.BatchNorm2d) for module in plain.modules())
    torch.testing.assert_close(plain(images), network(images), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("flags", "expected"), [({"avx512_bf16": True}, True), ({"neon": True}, False)])
def test_without_onednns_answer_the_processors_flags_choose_the_precision(monkeypatch, flags, expected):
    monkeypatch.setattr(torch.ops, "mkldnn", SimpleNamespace())
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: flags)
    assert private_names.has_native_bfloat16(torch.device("cpu")) is expected


def test_without_the_compilers_setting_training_runs_uncompiled(monkeypatch):
    network = nn.Linear(1, 1)
    optimizer, before = torch.optim.SGD(network.parameters(), 0.1), network.bias.item()
    monkeypatch.setattr(private_names, "_find", lambda _: None)
    monkeypatch.delattr(torch, "compile")
    MultiTaskTrainer(
        compiled=True,
        device="cpu",
        max_epochs=1,
        train_data_loader=DataLoader(Dataset([{"image": torch.ones(1)}])),
        network=network,
        optimizer=optimizer,
        loss_function=lambda output, _: {"sum": output.sum()},
    ).run()
    assert network.bias.item() == pytest.approx(before - 0.1)


def test_without_a_cache_the_workers_read_for_themselves():
    dataset = Dataset([{"image": "3"}], Lambdad("image", int))
    assert next(iter(SharedMemoryLoader(dataset, num_workers=1)))["image"].tolist() == [3]
