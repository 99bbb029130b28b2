import math
import sys

import pytest
import torch

from eyebundles.core.errors import InputError
from eyebundles.fundus.inference.inferer import TwoLookInferer
from eyebundles.fundus.inference.looks import look_of
from eyebundles.fundus.networks.choice import compact_network
from eyebundles.fundus.networks.convnext import ConvNeXtNet
from eyebundles.fundus.networks.resnet import ResNetNet
from eyebundles.fundus.paper.network import AngiogramNet, PaperNet
from eyebundles.fundus.training.loss import GlaucomaLoss


def labels(*, has_disc=True, has_cup=True, glaucoma=1.0):
    label = torch.zeros(2, 2, 32, 32)
    label[:, 0, 8:24, 8:24] = 1
    label[:, 1, 12:20, 12:20] = has_cup
    flags = {"has_disc": has_disc, "has_cup": has_cup, "glaucoma": glaucoma, "right_eye": math.nan}
    return {"label": label, **{name: torch.tensor([value] * 2) for name, value in flags.items()}}


def parts_reached(network, task):
    GlaucomaLoss()(network(torch.rand(2, 3, 32, 32)), labels())[task].backward()
    trained = (name for name, weight in network.named_parameters() if weight.grad is not None and weight.grad.any())
    return {name.removeprefix("body.").split(".")[0] for name in trained}


@pytest.mark.parametrize(("task", "own"), [("segmentation", {"segment"}), ("classification", {"head", "classify"})])
def test_both_tasks_train_the_encoder_and_decoder_but_only_their_own_head(task, own):
    assert parts_reached(ConvNeXtNet(), task) == {"stem", "stages", "bottom", "decoder", *own}
    assert parts_reached(PaperNet("proposed", 8), task) == {"encoder", "enlarge", "decoder", *own}


def test_the_base_network_classifies_from_the_encoder():
    assert parts_reached(PaperNet("base", 8), "classification") == {"encoder", "classify"}


def test_the_papers_head_has_2_89_percent_of_the_parameters():
    def count(*parts):
        return sum(weight.numel() for part in parts for weight in part.parameters())

    network = PaperNet()
    assert (count(network.head, network.classify), count(network)) == (611_777, 21_156_868)
    assert round(100 * count(network.head, network.classify) / count(network), 2) == 2.89


@pytest.mark.parametrize(("design", "absent"), [("proposed", []), ("segmentation", [3]), ("classification", [0, 1, 2])])
def test_a_paper_network_takes_any_size_and_gives_no_number_for_a_task_it_lacks(design, absent):
    output = PaperNet(design, 4)(torch.rand(1, 3, 37, 50))
    assert output.shape == (1, 4, 37, 50)
    assert [channel for channel in range(4) if output[0, channel].isnan().any()] == absent


@pytest.mark.parametrize("design", ["proposed", "classification"])
def test_pre_training_carries_over_the_encoder_and_decoder(tmp_path, design):
    pretrained, network = AngiogramNet(4), PaperNet(design, 4)
    torch.save(pretrained.state_dict(), tmp_path / "best.pt")
    network.load_encoder(tmp_path / "best.pt")
    assert all(weight.equal(pretrained.body.state_dict()[name]) for name, weight in network.body.state_dict().items())


@pytest.mark.parametrize("kind", [ConvNeXtNet, ResNetNet])
def test_the_optimizers_groups_hold_every_parameter_once(kind):
    network = kind()
    grouped = [id(weight) for group in network.parameter_groups() for weight in group["params"]]
    assert sorted(grouped) == sorted(map(id, network.parameters()))


def test_only_other_encoders_than_ours_need_timm(monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    for name in ("convnext_atto", "resnet18"):
        assert compact_network(name).encoder_name == name
    with pytest.raises(InputError, match="`timm` extra"):
        compact_network("resnet50")


def test_the_papers_loss_is_plain_cross_entropy():
    output, batch = torch.randn(2, 4, 32, 32), labels()
    losses = GlaucomaLoss(0, dice=False)(output, batch)
    classes = batch["label"].sum(1).long()
    assert losses["segmentation"] == pytest.approx(torch.nn.functional.cross_entropy(output[:, :3], classes).item())
    assert losses["classification"] == pytest.approx(-output[:, 3, 0, 0].sigmoid().log().mean().item())


def test_a_task_without_labels_has_no_loss():
    losses = GlaucomaLoss()(torch.zeros(2, 4, 32, 32), labels(has_disc=False, has_cup=False, glaucoma=math.nan))
    assert losses == {"segmentation": None, "classification": None}


def test_a_disc_alone_says_nothing_about_the_cup():
    output = torch.randn(2, 4, 32, 32)
    rim_for_cup = output[:, [0, 2, 1, 3]]

    def difference(batch):
        return abs(GlaucomaLoss()(output, batch)["segmentation"] - GlaucomaLoss()(rim_for_cup, batch)["segmentation"])

    assert difference(labels(has_cup=False)) < 1e-6 < difference(labels())


def test_a_network_that_sees_disc_everywhere_finds_none():
    network = torch.nn.Conv2d(3, 4, 1).requires_grad_(False)
    network.weight.data.zero_()
    network.bias.data = torch.tensor([0.0, 9, 0, 0])
    (pred,) = TwoLookInferer(32, 2.5)([torch.zeros(3, 60, 80)], network)
    assert look_of(pred) is None
