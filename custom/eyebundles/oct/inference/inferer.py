"""Running the network over a scan, a few B-scans at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from eyebundles.core.errors import InputError
from eyebundles.core.pipeline import FramingInferer
from eyebundles.core.runtime import device_of, to_device
from eyebundles.core.tensors import LOST, to_bytes
from eyebundles.core.threads import map_in_threads
from eyebundles.oct.inference.grid import COLUMN_STEP
from eyebundles.oct.inference.lines import SoftmaxLines
from eyebundles.oct.inference.surfaces import SURFACE_NAMES, extract_rows, fluid_rows

PIXELS_PER_BATCH = 2**19  # stays in the cache
PIXELS_PER_GPU_BATCH = 2**23


@dataclass
class BScanInferer(FramingInferer):
    """Takes scans of (1, B-scans, rows, columns) in 0..1, and reduces each few B-scans' logits as they come.

    MONAI's `SliceInferer` would keep every logit of the volume, and cannot return one value per column.
    """

    stride: ClassVar[int] = 1  # B-scans are padded with black to a multiple of it
    bscans_per_batch: int | None = field(default=None, kw_only=True)  # by default, as suits the device and their size

    def reduced(self, logits: Tensor) -> Tensor:
        """With the B-scans along the first axis."""
        return logits

    def maps(self, scan: Tensor, network: nn.Module) -> Tensor:
        if not isinstance(scan, Tensor):
            raise InputError(LOST, code="bad_config")
        device, bscans = device_of(network), scan.as_subclass(Tensor).transpose(0, 1)

        @torch.inference_mode()
        def reduce(some: Tensor) -> Tensor:
            rows, columns = some.shape[2:]
            padded = F.pad(to_device(to_bytes(some), device), (0, -columns % self.stride, 0, -rows % self.stride))
            return self.reduced(self.run(padded.float().div_(255), network)[0][..., :rows, :columns])

        on_cpu = device.type == "cpu"
        pixels = PIXELS_PER_BATCH if on_cpu else PIXELS_PER_GPU_BATCH
        batches = bscans.split(self.bscans_per_batch or max(1, pixels // bscans[0].numel()))
        return torch.cat(list(map_in_threads(reduce, batches, len(batches) if on_cpu else 1))).cpu()


class SurfaceInferer(BScanInferer):
    """For a network with a softmax down each column. Each `pred` is the rows of three lines."""

    stride = COLUMN_STEP

    def __call__(self, inputs: Sequence[Tensor], network: nn.Module) -> list[Tensor]:  # type: ignore[override]
        scans = (self.maps(scan, network).transpose(0, 1).contiguous().numpy() for scan in inputs)
        return [SoftmaxLines(maps[:3], maps[3:]).as_pred() for maps in scans]

    def reduced(self, logits: Tensor) -> Tensor:
        if logits.shape[1] != len(SURFACE_NAMES) + 1:
            reason = f"the network gives {logits.shape[1]} channels; it needs the ILM, the RPE, BM and the region"
            raise InputError(reason, code="bad_config")
        surfaces = extract_rows(logits[:, : len(SURFACE_NAMES)]).transpose(1, 2)
        return torch.cat([surfaces.flatten(0, 1), fluid_rows(logits[:, -1], surfaces)[None]]).transpose(0, 1)
