"""A loader whose worker processes share the dataset's images."""

import math
from collections.abc import Sequence
from itertools import batched
from typing import Any

import torch
from monai.data import DataLoader, Dataset

from eyebundles.core.case import Case
from eyebundles.core.private_names import cached_items

BLOCKS = 32  # a starting worker can be handed about 250 file descriptors, and each block of shared memory takes one


class SharedMemoryLoader(DataLoader):
    """For a dataset held in memory. Left alone, torch would hand each of its images over as a block of its own.

    Its `file_system` strategy needs no descriptors, but leaves the memory taken when a scheduler kills the job.
    """

    def __init__(self, dataset: Dataset, num_workers: int = 0, **options: Any) -> None:
        if num_workers:
            cases = cached_items(dataset) or dataset.data
            _share_images([case for case in cases if isinstance(case.get("image"), torch.Tensor)])
        super().__init__(dataset, num_workers, persistent_workers=num_workers > 0, **options)


def _share_images(cases: Sequence[Case]) -> None:
    """Moves one block at a time, so that the images are never all held twice."""
    for group in batched(cases, math.ceil(len(cases) / BLOCKS) or 1, strict=False):
        block = torch.cat([case["image"].flatten() for case in group]).share_memory_()
        for case, pixels in zip(group, block.split([case["image"].numel() for case in group]), strict=True):
            case["image"] = pixels.view_as(case["image"])
