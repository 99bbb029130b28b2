import os
import subprocess
import sys

import pytest
import torch
from monai.networks.nets import UNet
from torch import nn

from eyebundles.core.fused import Fused, for_inference
from eyebundles.core.runtime import place, run_network
from eyebundles.fundus.networks.convnext import ConvNeXtNet
from eyebundles.fundus.networks.resnet import ResNetNet
from eyebundles.fundus.paper.network import PaperNet
from eyebundles.oct.networks.multidecoder import DrusenNet


@pytest.mark.parametrize(
    ("build", "channels"), [(ConvNeXtNet, 3), (ResNetNet, 3), (lambda: PaperNet(width=8), 3), (DrusenNet, 1)]
)
def test_the_copy_for_inference_gives_the_networks_output_in_either_precision(build, channels):
    torch.manual_seed(0)
    network, images = place(build(), "cpu"), torch.rand(2, channels, 96, 64)
    network(images)  # moves the running statistics off their defaults
    fast, expected = for_inference(network), network.eval()(images)
    assert not any(isinstance(module, nn.BatchNorm2d) for module in fast.modules())
    assert not any(isinstance(module, Fused) for module in network.modules())
    reduced = run_network(fast, images, "bfloat16")
    assert 0 < (reduced - expected).abs().mean() < 0.05 * expected.abs().mean()
    torch.testing.assert_close(run_network(fast, images, "float32"), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("options", [{"padding": "same"}, {"padding": 1, "padding_mode": "reflect"}])
def test_other_paddings_keep_their_meaning(options):
    network, images = DrusenNet().eval(), torch.rand(1, 1, 32, 32)
    network.heads["ilm"] = nn.Conv2d(8, 4, 3, **options)
    torch.testing.assert_close(for_inference(network)(images), network(images))


def test_a_stock_network_keeps_its_layers_and_draws_no_dropout():
    network, images = UNet(2, 1, 2, (4, 8), (2,), dropout=0.5), torch.rand(1, 1, 8, 8)
    layers = list(network.modules())
    ready = for_inference(network)
    assert list(ready.modules()) == layers
    assert ready(images).equal(ready(images))


def test_an_exported_network_is_left_alone():
    exported = torch.export.export(nn.Conv2d(1, 2, 3), (torch.rand(1, 1, 8, 8),)).module()
    assert for_inference(exported) is exported


def test_anothers_part_inside_our_network_keeps_its_layers():
    class ReadsItsWeights(nn.Sequential):
        def forward(self, features):
            return torch.conv2d(features, self[0].weight)

    network, images = DrusenNet().eval(), torch.rand(1, 1, 32, 32)
    network.heads["ilm"] = ReadsItsWeights(nn.Conv2d(8, 4, 1))
    torch.testing.assert_close(for_inference(network)(images), network(images))


@pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx2"), reason="needs x86")
def test_a_processor_without_bfloat16_gets_float32_and_can_still_ask_for_it():
    code = """
import torch
from eyebundles.core.fused import Fused, for_inference
from eyebundles.core.runtime import run_network
from eyebundles.fundus.networks.convnext import Block
network, images = for_inference(Block(4, 0)), torch.rand(1, 4, 8, 8)
assert isinstance(network.conv_dw, Fused) and isinstance(network.fc1, Fused)
exact, auto, reduced = (run_network(network, images, name) for name in ("float32", "auto", "bfloat16"))
assert auto.equal(exact) and 0 < (reduced - exact).abs().max() < 0.02
"""
    subprocess.run([sys.executable, "-c", code], env={**os.environ, "ONEDNN_MAX_CPU_ISA": "AVX2"}, check=True)
