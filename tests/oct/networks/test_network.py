import pytest
import torch

from eyebundles.oct.networks.multidecoder import BRANCHES, DrusenNet
from eyebundles.oct.training.loss import DrusenLoss

LINES = torch.tensor([10.0, 30.2, 36.5])[None, :, None].expand(2, 3, 45)
NO_FLUID = torch.zeros(2, 50, 45)


@pytest.mark.parametrize("branch", BRANCHES)
def test_each_loss_trains_the_encoder_and_only_its_own_decoder(branch):
    network = DrusenNet()
    output = network(torch.rand(2, 1, 50, 45))
    assert output.shape == (2, 4, 50, 45)
    DrusenLoss()(output, {"label": LINES, "fluid": NO_FLUID})[branch].backward()
    assert all(weight.grad.any() for weight in network.encoder.parameters())
    assert {name for name in BRANCHES if any(w.grad.any() for w in network.decoders[name].parameters())} == {branch}


@pytest.mark.parametrize(
    ("changed", "affected"),
    [("ilm", {"ilm"}), *((branch, {"rpe", "bm", "region"}) for branch in ("rpe", "bm", "region"))],
)
def test_the_outer_decoders_exchange_maps(changed, affected):
    network, bscan = DrusenNet().eval(), torch.rand(1, 1, 64, 64)
    with torch.no_grad():
        before = network(bscan)[0]
        network.decoders[changed][0].mix[1].bias += 5
        after = network(bscan)[0]
    assert {name for name, old, new in zip(BRANCHES, before, after, strict=True) if not old.equal(new)} == affected


def test_unlabelled_surfaces_and_columns_get_no_gradient():
    output, lines = torch.randn(2, 4, 50, 45, requires_grad=True), LINES.clone()
    lines[:, 0], lines[:, 1, :20], lines[:, :, 40:] = torch.nan, torch.nan, torch.nan
    losses = DrusenLoss()(output, {"label": lines, "fluid": NO_FLUID})
    assert losses.pop("ilm") is None
    sum(losses.values()).backward()
    assert (output.grad != 0).any(2)[0].sum(1).tolist() == [0, 20, 40, 20]
