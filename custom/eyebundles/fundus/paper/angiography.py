"""Self-supervised pre-training: predicting a registered angiogram from the colour photograph."""

import statistics

import numpy as np
import torch
import torch.nn.functional as F
from monai.metrics.regression import compute_ssim_and_cs
from monai.transforms import Transform
from torch import Tensor, nn

from eyebundles.core.case import Case
from eyebundles.core.errors import InputError
from eyebundles.core.runtime import to_device
from eyebundles.evaluation.metrics import CaseMetric
from eyebundles.fundus.inference.views import Square
from eyebundles.fundus.paper.whole import WholeInferer, whole_view
from eyebundles.fundus.training.labels import cached, on_working_grid
from eyebundles.io.images import open_image

WINDOW_PX = 11


class LoadAngiogramd(Transform):
    """`label` becomes the angiogram and the shared field of view, as 8-bit channels on the grid of `image`."""

    def __call__(self, data: Case) -> Case:
        if "registered" not in data:
            raise InputError("has no registered angiogram; run eyebundles register", data["source"])
        with open_image(data["registered"]) as angiogram:
            if angiogram.mode != "LA" or angiogram.size[::-1] != data["input"].frame.shape:
                raise InputError("is not registered to its photograph; run eyebundles register")
            label = on_working_grid([np.asarray(band) for band in angiogram.split()], data["input"])
        return cached(data) | {"label": label}


class AngiogramLoss(nn.Module):
    """Negative SSIM, over the windows that lie wholly inside the shared field. MONAI's `SSIMLoss` takes no mask."""

    def forward(self, output: Tensor, batch: dict[str, Tensor]) -> dict[str, Tensor | None]:
        angiogram, field = to_device(batch["label"], output.device).split(1, 1)
        inside = -F.max_pool2d(-field, WINDOW_PX, 1) > 0.99
        similarity, _ = compute_ssim_and_cs(output, angiogram, 2, (WINDOW_PX, WINDOW_PX), (1.5, 1.5))
        return {"angiogram": -similarity[inside].mean() if inside.any() else None}


class AngiogramInferer(WholeInferer):
    """Gives the predicted angiogram of each whole view."""

    def pred(self, view: Tensor, square: Square, network: nn.Module) -> Tensor:
        return self.run(view, network)[0].cpu()


class AngiogramSimilarity(CaseMetric):
    """The mean SSIM of the predicted angiograms or, `as_loss`, its negative."""

    def __init__(self, retina_px: int, *, as_loss: bool = False) -> None:
        def score(case: Case) -> float | None:
            if "failure" in case:
                return None
            with torch.no_grad():
                loss = AngiogramLoss()(case["pred"], {"label": whole_view(case["label"], retina_px)[None]})["angiogram"]
            return None if loss is None else float(loss if as_loss else -loss)

        super().__init__(score, statistics.fmean)
