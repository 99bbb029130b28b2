import math

import pytest
import torch

from eyebundles.fundus.loss import GlaucomaLoss
from eyebundles.fundus.network import GlaucomaNet
from eyebundles.layers import fold_norms


def labels(*, has_disc=True, has_cup=True, glaucoma=1.0):
    label = torch.zeros(2, 2, 32, 32)
    label[:, 0, 8:24, 8:24] = 1
    label[:, 1, 12:20, 12:20] = has_cup
    flags = {"has_disc": has_disc, "has_cup": has_cup, "glaucoma": glaucoma}
    return {"label": label, **{name: torch.tensor([value] * 2) for name, value in flags.items()}}


@pytest.mark.parametrize(
    ("task", "own"), [("segmentation", {"segment"}), ("classification", {"head_middle", "head_deep", "classify"})]
)
def test_both_tasks_train_the_encoder_and_decoder_but_only_their_own_head(task, own):
    network = GlaucomaNet()
    GlaucomaLoss()(network(torch.rand(2, 3, 32, 32)), labels())[task].backward()
    reached = {name.split(".")[0] for name, weight in network.named_parameters() if weight.grad.any()}
    assert reached == {"stem", "stages", "decode_deep", "decode_middle", "decode_fine", *own}


def test_a_task_without_labels_has_no_loss():
    losses = GlaucomaLoss()(torch.zeros(2, 4, 32, 32), labels(has_disc=False, has_cup=False, glaucoma=math.nan))
    assert losses == {"segmentation": None, "classification": None}


def test_a_disc_alone_says_nothing_about_the_cup():
    output = torch.randn(2, 4, 32, 32)
    rim_for_cup = output[:, [0, 2, 1, 3]]

    def difference(batch):
        return abs(GlaucomaLoss()(output, batch)["segmentation"] - GlaucomaLoss()(rim_for_cup, batch)["segmentation"])

    assert difference(labels(has_cup=False)) < 1e-6 < difference(labels())


def test_folding_changes_no_output():
    network, views = GlaucomaNet(), torch.rand(2, 3, 48, 64)
    network(views)  # moves the running statistics off their defaults
    folded = fold_norms(network)
    assert not any(isinstance(module, torch.nn.BatchNorm2d) for module in folded.modules())
    torch.testing.assert_close(folded(views), network.eval()(views), rtol=1e-4, atol=1e-4)
