"""Fine-tuning without forgetting."""

from pathlib import Path

import torch
from torch import Tensor, nn

from eyebundles.core.fused import for_inference
from eyebundles.core.runtime import place, to_device
from eyebundles.fundus.networks.output import split_output
from eyebundles.fundus.weights import GlaucomaWeights


class Rehearsal(nn.Module):
    """A loss in which the starting `weights`, if there are any, supply each label that the batch lacks.

    The tasks share their layers, so a list of diagnoses alone would otherwise wear away the segmentation unseen.
    """

    def __init__(self, loss: nn.Module, weights: str | Path | None, device: torch.device | str) -> None:
        super().__init__()
        self.loss = loss
        self.teacher: nn.Module | None = None
        if weights is not None:
            stored = GlaucomaWeights(weights)
            stored.load_into(teacher := stored.network())
            self.teacher = for_inference(place(teacher, device))

    def forward(self, output: Tensor, batch: dict[str, Tensor]) -> dict[str, Tensor | None]:
        return self.loss(output, batch)

    @torch.no_grad()
    def completed(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        """The trainer calls this first, on each rank's own batch."""
        if self.teacher is None:
            return batch
        taught = split_output(self.teacher(batch["image"]))
        everywhere = torch.ones_like(batch["has_disc"])
        batch = {name: to_device(value, taught.regions.device) for name, value in batch.items()}
        background, _, taught_cup = taught.regions.softmax(1).unbind(1)
        disc = torch.where(batch["has_disc"][:, None, None], batch["label"][:, 0], 1 - background)
        cup = torch.where(batch["has_cup"][:, None, None], batch["label"][:, 1], taught_cup.minimum(disc))
        completed = {**batch, "label": torch.stack([disc, cup], 1), "has_disc": everywhere, "has_cup": everywhere}
        for name, logits in (("glaucoma", taught.glaucoma), ("right_eye", taught.right_eye)):
            if logits is not None:
                completed[name] = torch.where(batch[name].isnan(), logits.sigmoid(), batch[name])
                completed[f"has_{name}"] = everywhere
        return completed
