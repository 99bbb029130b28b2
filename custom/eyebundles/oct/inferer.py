"""Running the network over a scan, a few B-scans at a time."""

from collections.abc import Sequence

import torch
from monai.inferers import Inferer
from torch import Tensor, nn

from eyebundles.oct.surfaces import SURFACE_NAMES, extract_rows
from eyebundles.runtime import run_network


class SurfaceInferer(Inferer):
    """Takes 8-bit scans (B-scans, rows, columns); gives `extract_rows` of each, as (3, surfaces, B-scans, columns).

    MONAI's `SliceInferer` would keep every logit of the volume, and cannot return one value per column.
    """

    def __init__(self, bscans_per_batch: int = 2, *, precision: str = "auto") -> None:
        self.bscans_per_batch = bscans_per_batch
        self.precision = precision

    def __call__(self, inputs: Sequence[Tensor], network: nn.Module) -> list[Tensor]:  # type: ignore[override]
        return [
            torch.cat([self._rows(bscans, network) for bscans in scan.split(self.bscans_per_batch)], 2).cpu()
            for scan in inputs
        ]

    def _rows(self, bscans: Tensor, network: nn.Module) -> Tensor:
        logits = run_network(network, bscans[:, None] / 255, self.precision)
        return extract_rows(logits[:, : len(SURFACE_NAMES)]).transpose(1, 2)
