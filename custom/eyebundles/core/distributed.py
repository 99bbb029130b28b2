"""Several processes, started by torchrun, as one. Everything here does nothing special in a single process."""

import os
from typing import Any

import ignite.distributed as idist
import torch
import torch.distributed as dist
from torch import Tensor, nn

from eyebundles.core.errors import InputError

_state = {"joined": False}  # a group of the caller's own does not share our runs out


def join() -> None:
    """Forms the group, over NCCL with GPUs and gloo without. Ignite gives each process its own GPU."""
    if "WORLD_SIZE" not in os.environ:
        raise InputError("the multi_gpu configs need torchrun, as in: torchrun --nproc_per_node 2 -m monai.bundle run")
    if not dist.is_initialized():
        idist.initialize("nccl" if torch.cuda.is_available() else "gloo")
    _state["joined"] = True


def require_joined() -> None:
    if int(os.environ.get("WORLD_SIZE", 1)) > world_size():
        raise InputError("each process would train alone into one folder; add multi_gpu_train.json to the configs")


def leave() -> None:
    if world_size() > 1:
        dist.barrier()
    idist.finalize()
    _state["joined"] = False


def world_size() -> int:
    return dist.get_world_size() if _state["joined"] else 1


def rank() -> int:
    return dist.get_rank() if world_size() > 1 else 0


def gathered[T](items: list[T]) -> list[T]:
    """Every rank's items, in the order of the ranks."""
    if world_size() == 1:
        return items
    parts: list[Any] = [None] * world_size()
    dist.all_gather_object(parts, items)
    return [item for part in parts for item in part]


def from_first_rank[T](value: T) -> T:
    return gathered([value] * (rank() == 0))[0]


def joined(batch: Tensor) -> Tensor:
    """Every rank's batch of one size, as one. Gradients reach only this rank's part."""
    if world_size() == 1:
        return batch
    parts = [torch.empty_like(batch, memory_format=torch.contiguous_format) for _ in range(world_size())]
    dist.all_gather(parts, batch.detach().contiguous())
    parts[rank()] = batch
    return torch.cat(parts)


def own_share(batches: list[list[int]]) -> list[list[int]]:
    """Deals the batches out to the ranks. Unlike `DistributedSampler`, it pads with empty ones, not repeats."""
    return (batches + [[]] * (-len(batches) % world_size()))[rank() :: world_size()]


class _SumOfRanks(torch.autograd.Function):
    @staticmethod
    def forward(_: Any, values: Tensor) -> Tensor:
        dist.all_reduce(total := values.clone(memory_format=torch.contiguous_format))
        return total

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return _SumOfRanks.forward(context, gradient)


class JoinedBatchNorm(nn.BatchNorm2d):
    """Normalises by the joined batch. Torch's `SyncBatchNorm` needs a GPU, so no test without one could check it."""

    def forward(self, features: Tensor) -> Tensor:
        if not self.training:
            return super().forward(features)
        values, count = features.float(), features[:, 0].numel() * world_size()
        mean = _SumOfRanks.apply(values.sum((0, 2, 3), keepdim=True)) / count
        centred = values - mean
        variance = _SumOfRanks.apply(centred.square().sum((0, 2, 3), keepdim=True)) / count
        with torch.no_grad():
            self.get_buffer("running_mean").lerp_(mean.flatten(), self.momentum or 0)
            self.get_buffer("running_var").lerp_(variance.flatten() * count / (count - 1), self.momentum or 0)
            self.get_buffer("num_batches_tracked").add_(1)
        scale = self.weight[:, None, None] * (variance + self.eps).rsqrt()
        return torch.addcmul(self.bias[:, None, None], centred, scale).to(features.dtype)


def share(network: nn.Module) -> None:
    """Gives every rank the first one's weights, and joins the ranks' batch normalisation."""
    if world_size() > 1:
        for tensor in network.state_dict().values():
            dist.broadcast(first := tensor.contiguous(), 0)
            tensor.copy_(first)
        for module in network.modules():
            if type(module) is nn.BatchNorm2d:
                module.__class__ = JoinedBatchNorm


def in_any_group() -> bool:
    return dist.is_available() and dist.is_initialized() and dist.get_world_size() > 1


def mean_gradients(parameters: list[Tensor]) -> None:
    """Sets each `grad` to its mean over the ranks that have one, and leaves it None where none has."""
    own = [torch.zeros_like(part) if part.grad is None else part.grad for part in parameters]
    counts = own[0].new_tensor([part.grad is not None for part in parameters])
    dist.all_reduce(flat := torch.cat([*(gradient.flatten() for gradient in own), counts]))
    *totals, counts = flat.split([*(gradient.numel() for gradient in own), len(own)])
    for part, total, count in zip(parameters, totals, counts.tolist(), strict=True):
        part.grad = torch.empty_like(part).copy_(total.view(part.shape)).div_(count) if count else None
