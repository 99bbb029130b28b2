"""Run by test_distributed.py, alone and under torchrun: trains on fixed batches and saves each rank's weights."""

import os
import sys

import torch

from eyebundles.core import distributed
from eyebundles.fundus.networks.convnext import ConvNeXtNet
from eyebundles.fundus.training.loss import GlaucomaLoss
from eyebundles.oct.networks.multidecoder import DrusenNet
from eyebundles.oct.training.loss import DrusenLoss
from eyebundles.training.optimizer import MultiAdaptiveAdam
from eyebundles.training.trainer import MultiTaskTrainer, PrecisionInferer

NAN = torch.nan


def own(values):
    return values.chunk(distributed.world_size())[distributed.rank()]


def trained(network, loss, optimizer, batch):
    for module in network.modules():  # chance is not shared between one process and two
        module.p = module.drop_path = 0.0
    with torch.no_grad():
        next(network.parameters()).add_(distributed.rank())  # the trainer must undo this
    loader = [{name: own(values) for name, values in batch.items()}]
    parts = {"network": network, "loss_function": loss, "optimizer": optimizer, "inferer": PrecisionInferer("float32")}
    MultiTaskTrainer(max_epochs=2, device="cpu", train_data_loader=loader, epoch_length=1, **parts).run()
    return network.state_dict()


def glaucoma():
    """The second rank has no diagnosis, and the ranks have different numbers of masks."""
    network, disc = ConvNeXtNet(), torch.rand(4, 1, 64, 64)
    batch = {
        "image": torch.rand(4, 3, 64, 64),
        "label": torch.cat([disc, disc / 2], 1),
        "has_disc": torch.tensor([True, False, True, True]),
        "has_cup": torch.tensor([True, False, False, True]),
        "glaucoma": torch.tensor([1, 0, NAN, NAN]),
        "right_eye": torch.tensor([NAN, NAN, 1, 0]),
    }
    # A large eps makes the step follow the gradient's size, so that a wrong factor shows.
    optimizer = MultiAdaptiveAdam(network.parameters(), {"segmentation": 0.1, "classification": 0.1}, eps=1.0)
    return trained(network, GlaucomaLoss(), optimizer, batch)


def drusen():
    network, lines = DrusenNet(), torch.tensor([10.0, 30, 38])[:, None] + torch.rand(4, 3, 64)
    lines[2:, 0], lines[0, 1, :40] = NAN, NAN
    batch = {"image": torch.rand(4, 1, 64, 64), "label": lines, "fluid": torch.zeros(4, 64, 64)}
    return trained(network, DrusenLoss(), torch.optim.SGD(network.parameters(), 0.01), batch)


def optimizer_alone():
    """Task b has a loss on the first rank only, and c on none."""
    weight = torch.nn.Parameter(torch.zeros(2))
    optimizer, first = MultiAdaptiveAdam([weight], dict.fromkeys("abc", 1.0), eps=1.0), distributed.rank() == 0
    optimizer.backward({"a": own(torch.tensor([1.0, 5.0])).mean() * weight[0], "b": weight[1] if first else None})
    optimizer.step()
    return {"weight": weight.detach(), "tasks with a state": torch.tensor(len(optimizer.state))}


if __name__ == "__main__":
    if "WORLD_SIZE" in os.environ:
        distributed.join()
    torch.manual_seed(0)
    results = {"glaucoma": glaucoma(), "drusen": (torch.manual_seed(0), drusen())[1], "alone": optimizer_alone()}
    torch.save(results, f"{sys.argv[1]}/{distributed.rank()}-of-{distributed.world_size()}.pt")
    distributed.leave()
