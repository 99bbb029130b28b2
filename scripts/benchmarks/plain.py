"""The baseline: the paper-size networks in eager float32, behind stock MONAI transforms. Their weights are random."""

import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Events
from monai import transforms
from monai.data import DataLoader, Dataset
from monai.engines import SupervisedEvaluator
from monai.inferers import SimpleInferer, SliceInferer
from torch import Tensor, nn

from eyebundles.fundus.paper.network import PaperNet as GlaucomaNet
from eyebundles.oct.paper.network import PaperNet as DrusenNet


def infer(task: str, folder: str, output: str, device: str) -> float:
    """Seconds for each file after the first, from reading it to saving its mask."""
    is_scan = task == "drusen"
    load = [
        transforms.LoadImaged("image", ensure_channel_first=True),
        transforms.ScaleIntensityd("image"),
        transforms.Resized("image", (256, 256, -1) if is_scan else (720, 720)),
    ]
    preprocessing = transforms.Compose(load)
    save = [
        transforms.AsDiscreted("pred", argmax=True),
        transforms.Invertd("pred", preprocessing, "image", nearest_interp=True),
        transforms.SaveImaged(
            "pred", output_dir=output, output_ext=".nii.gz" if is_scan else ".png", output_dtype="uint8", resample=False
        ),
    ]
    evaluator = SupervisedEvaluator(
        torch.device(device),
        DataLoader(Dataset([{"image": path} for path in sorted(Path(folder).iterdir())], preprocessing)),
        (DrusenNet() if is_scan else GlaucomaNet()).to(device),
        inferer=SliceInferer(spatial_dim=2, roi_size=(256, 256), sw_batch_size=4) if is_scan else SimpleInferer(),
        postprocessing=transforms.Compose(save),
    )
    ends: list[float] = []
    evaluator.add_event_handler(Events.ITERATION_COMPLETED, lambda: ends.append(time.perf_counter()))
    evaluator.run()
    return (ends[-1] - ends[0]) / (len(ends) - 1)


def train(
    network: nn.Module, loss: Any, batches: Iterable[dict[str, Tensor]], rate: float, *, adam_per_task: bool
) -> Iterator[Tensor]:
    """Takes a step for each batch, and yields the sum of its losses."""
    network.to(memory_format=torch.contiguous_format).train()
    parameters = list(network.parameters())
    optimizers = [torch.optim.Adam(parameters, rate) for _ in range(2 if adam_per_task else 1)]
    for batch in batches:
        batch = {name: value.to(parameters[0].device) for name, value in batch.items()}
        losses = list(loss(network(batch["image"].contiguous()), batch).values())
        total = torch.stack(losses).sum()
        tasks = losses if adam_per_task else [total]
        gradients = [torch.autograd.grad(task, parameters, retain_graph=task is not tasks[-1]) for task in tasks]
        for optimizer, own in zip(optimizers, gradients, strict=True):
            for parameter, gradient in zip(parameters, own, strict=True):
                parameter.grad = gradient
            optimizer.step()
        yield total.detach()
