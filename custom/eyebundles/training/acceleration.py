"""What a training run turns on where it has a GPU."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec

import torch
from torch import Tensor

from eyebundles.core.runtime import is_cuda

MAX_LOADER_WORKERS = 8


def loader_workers(device: torch.device | str) -> int:
    """Processes that prepare batches ahead. Without a GPU, the network needs every core."""
    cores = (os.process_cpu_count() or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    return max(0, min(MAX_LOADER_WORKERS, cores - 1)) if is_cuda(device) else 0


def can_compile(device: torch.device | str) -> bool:
    """`torch.compile` needs Triton, which needs a C compiler."""
    return is_cuda(device) and find_spec("triton") is not None and any(map(shutil.which, ("gcc", "clang")))


def can_fuse(parameters: Iterable[Tensor]) -> bool:
    """Whether torch has a single kernel for their Adam update."""
    return all((part.is_cpu or part.is_cuda) and part.is_floating_point() for part in parameters)


@contextmanager
def tuned_convolutions() -> Iterator[None]:
    """Lets cuDNN pick its fastest algorithms, which MONAI's seeding forbids. GPU runs then differ by rounding."""
    cudnn = torch.backends.cudnn
    before = cudnn.benchmark, cudnn.deterministic
    cudnn.benchmark, cudnn.deterministic = True, False
    try:
        yield
    finally:
        cudnn.benchmark, cudnn.deterministic = before
