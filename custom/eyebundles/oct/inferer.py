"""Running the network over a scan, a few B-scans at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from monai.inferers import Inferer
from torch import Tensor, nn

from eyebundles.oct.surfaces import SURFACE_NAMES, extract_rows, fluid_rows
from eyebundles.runtime import run_network


class ColumnMaps(NamedTuple):
    """What the network says of each column of a scan, on its own grid."""

    surfaces: Tensor  # `extract_rows`, as (3, surfaces, B-scans, columns)
    fluid: Tensor  # `fluid_rows`, as (B-scans, columns)


class SurfaceInferer(Inferer):
    """Takes 8-bit scans (B-scans, rows, columns), and gives the ColumnMaps of each.

    MONAI's `SliceInferer` would keep every logit of the volume, and cannot return one value per column.
    """

    def __init__(self, bscans_per_batch: int = 2, *, precision: str = "auto") -> None:
        self.bscans_per_batch = bscans_per_batch
        self.precision = precision

    def __call__(self, inputs: Sequence[Tensor], network: nn.Module) -> list[ColumnMaps]:  # type: ignore[override]
        return [self._scan(scan, network) for scan in inputs]

    def _scan(self, scan: Tensor, network: nn.Module) -> ColumnMaps:
        surfaces, fluid = [], []
        for bscans in scan.split(self.bscans_per_batch):
            logits = run_network(network, bscans[:, None] / 255, self.precision)
            surfaces.append(extract_rows(logits[:, : len(SURFACE_NAMES)]).transpose(1, 2))
            fluid.append(fluid_rows(logits[:, -1], surfaces[-1]))
        return ColumnMaps(torch.cat(surfaces, 2).cpu(), torch.cat(fluid).cpu())
