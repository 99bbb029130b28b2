"""Multi-adaptive optimisation (Hervella et al. 2022, Eq. 4 to 6)."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, cast

import torch
from torch import Tensor

from eyebundles.core.distributed import in_any_group, mean_gradients
from eyebundles.training.acceleration import can_fuse


class MultiAdaptiveAdam(torch.optim.Adam):
    """Adam with separate gradients, moments and learning rate for each task; the tasks' updates are summed.

    Each task is a parameter group of aliases: tensors that share the parameters' memory but hold their own
    `grad` and state. Schedulers, `state_dict` and `GradScaler` therefore see an ordinary Adam with one group
    per task. An Adam update does not depend on the parameter's value, so applying the groups in turn is Eq. 6.
    `params` may be dictionaries of `params` and `lr_scale`; each task then has a group for each of them.

    Under `torch.distributed`, `backward` averages each task's gradients over the ranks that have its loss. Do not wrap
    the network in DDP as well, whose hooks these gradients never pass.

    >>> weight = torch.nn.Parameter(torch.zeros(()))
    >>> optimizer = MultiAdaptiveAdam([weight], {"loud": 0.1, "quiet": 0.1})
    >>> optimizer.backward({"loud": 1000 * weight, "quiet": weight})
    >>> optimizer.step()
    >>> round(weight.item(), 4)
    -0.2
    """

    def __init__(
        self,
        params: Iterable[Tensor] | Iterable[dict[str, Any]],
        learning_rates: Mapping[str, float],
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
    ) -> None:
        if not learning_rates or not all(rate >= 0 for rate in learning_rates.values()):
            raise ValueError(f"learning_rates must map each task to a rate of 0 or more, got {learning_rates!r}")
        given: list[Any] = list(params)
        parts: list[dict[str, Any]] = given if given and isinstance(given[0], dict) else [{"params": given}]
        scaled = [(list(part["params"]), part.get("lr_scale", 1)) for part in parts]
        self.shared = [parameter for parameters, _ in scaled for parameter in parameters]
        if not self.shared:
            raise ValueError("optimizer got an empty parameter list")
        groups = [
            {"task": task, "lr": rate * scale, "params": [parameter.detach() for parameter in parameters]}
            for task, rate in learning_rates.items()
            for parameters, scale in scaled
        ]
        super().__init__(groups, betas=betas, eps=eps, fused=can_fuse(self.shared) or None)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "shared": self.shared}

    def backward(self, losses: Mapping[str, Tensor | None]) -> None:
        """Accumulate each task's gradients. Call it in place of `loss.backward()`.

        A task that is absent or None gets no gradient, so `step` leaves its state alone and makes no update for it.
        """
        aliases: dict[str, list[Tensor]] = {}
        for group in self.param_groups:
            aliases.setdefault(group["task"], []).extend(group["params"])
        if unknown := losses.keys() - aliases.keys():
            raise ValueError(f"unknown tasks {sorted(unknown)}; this optimizer has {list(aliases)}")
        labelled = [(task, loss) for task, loss in losses.items() if loss is not None]
        trained = [index for index, parameter in enumerate(self.shared) if parameter.requires_grad]
        for count, (task, loss) in enumerate(labelled, start=1):
            gradients = torch.autograd.grad(
                loss, [self.shared[index] for index in trained], retain_graph=count < len(labelled), allow_unused=True
            )
            reached = {index: part for index, part in zip(trained, gradients, strict=True) if part is not None}
            for index in reached:
                aliases[task][index].data = self.shared[index].data  # `Module.to` may have replaced the memory
            _accumulate([aliases[task][index] for index in reached], list(reached.values()))
        if in_any_group():
            for task_aliases in aliases.values():
                for index in trained:  # a rank without this task's loss takes the others' gradients
                    task_aliases[index].data = self.shared[index].data
                mean_gradients([task_aliases[index] for index in trained])

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Apply the summed updates of all tasks that have gradients."""
        if any(parameter.grad is not None for parameter in self.shared):
            raise RuntimeError("use optimizer.backward({task: loss}): loss.backward() mixes the tasks' gradients")
        for alias, state in self.state.items():  # the fused kernel takes all as lying in memory alike
            for name in ("exp_avg", "exp_avg_sq"):
                if name in state and state[name].stride() != alias.stride():
                    state[name] = torch.empty_like(alias).copy_(state[name])
        return super().step(closure)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Always drop the gradients: a zeroed one would let momentum move a task that has no label."""
        super().zero_grad(set_to_none=True)
        for parameter in self.shared:
            parameter.grad = None


def _accumulate(aliases: list[Tensor], gradients: list[Tensor]) -> None:
    """Into tensors of the aliases' own layout. Autograd may hand out shared ones, and GradScaler unscales in place."""
    if fresh := [alias for alias in aliases if alias.grad is None]:
        zeros = [torch.empty_like(alias) for alias in fresh]
        torch.foreach.zero_(zeros)
        for alias, zero in zip(fresh, zeros, strict=True):
            alias.grad = zero
    if aliases:
        torch.foreach.add_([cast(Tensor, alias.grad) for alias in aliases], gradients)
