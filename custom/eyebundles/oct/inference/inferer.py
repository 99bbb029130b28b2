"""Running the network over a scan, a few B-scans at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from monai.inferers import Inferer
from torch import Tensor, nn

from eyebundles.core.runtime import device_of, run_network, to_device
from eyebundles.core.threads import map_in_threads
from eyebundles.oct.inference.surfaces import SURFACE_NAMES, extract_rows, fluid_rows

PIXELS_PER_BATCH = 2**19  # stays in the cache
PIXELS_PER_GPU_BATCH = 2**23


class ColumnMaps(NamedTuple):
    """What the network says of each column of a scan, on its own grid."""

    surfaces: Tensor  # `extract_rows`, as (3, surfaces, B-scans, columns)
    fluid: Tensor  # `fluid_rows`, as (B-scans, columns)


class SurfaceInferer(Inferer):
    """Takes 8-bit scans (B-scans, rows, columns), and gives the ColumnMaps of each.

    MONAI's `SliceInferer` would keep every logit of the volume, and cannot return one value per column.
    """

    def __init__(self, bscans_per_batch: int | None = None, *, precision: str = "auto") -> None:
        self.bscans_per_batch = bscans_per_batch  # by default, as suits the device and their size
        self.precision = precision

    def __call__(self, inputs: Sequence[Tensor], network: nn.Module) -> list[ColumnMaps]:  # type: ignore[override]
        return [self._scan(scan, network) for scan in inputs]

    def _scan(self, scan: Tensor, network: nn.Module) -> ColumnMaps:
        device = device_of(network)

        @torch.inference_mode()
        def extract(bscans: Tensor) -> tuple[Tensor, Tensor]:
            logits = run_network(network, to_device(bscans, device)[:, None].float().div_(255), self.precision)
            surfaces = extract_rows(logits[:, : len(SURFACE_NAMES)]).transpose(1, 2)
            return surfaces, fluid_rows(logits[:, -1], surfaces)

        on_cpu = device.type == "cpu"
        pixels = PIXELS_PER_BATCH if on_cpu else PIXELS_PER_GPU_BATCH
        batches = scan.split(self.bscans_per_batch or max(1, pixels // scan[0].numel()))
        surfaces, fluid = zip(*map_in_threads(extract, batches, len(batches) if on_cpu else 1), strict=True)
        return ColumnMaps(torch.cat(surfaces, 2).cpu(), torch.cat(fluid).cpu())
