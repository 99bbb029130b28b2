"""An Ignite trainer for losses that come one per task."""

from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

import torch
from ignite.engine import Engine, Events
from monai.engines import IterationEvents, SupervisedTrainer
from monai.inferers import Inferer
from torch import Tensor, nn

from eyebundles.core.distributed import joined, mean_gradients, require_joined, share, world_size
from eyebundles.core.errors import InputError
from eyebundles.core.memory import keeping_freed_memory
from eyebundles.core.private_names import keeping_compiled_activations
from eyebundles.core.runtime import run_network, to_device
from eyebundles.core.settings import check_switch
from eyebundles.training.acceleration import tuned_convolutions
from eyebundles.training.optimizer import MultiAdaptiveAdam


class PrecisionInferer(Inferer):
    """A plain forward pass at the chosen precision; MONAI's `amp` does nothing on a CPU."""

    def __init__(self, precision: str = "auto") -> None:
        self.precision = precision

    def __call__(self, inputs: Tensor, network: nn.Module) -> Tensor:  # type: ignore[override]
        return run_network(network, inputs, self.precision)


class MultiTaskTrainer(SupervisedTrainer):
    """Trains on `loss_function(prediction, batch)`, which maps each task to its loss, or to None without labels.

    `MultiAdaptiveAdam` gets the losses apart, which MONAI's trainer cannot do; any other optimizer gets their sum
    under `task_weights`. `state.metrics` holds each task's mean loss at the end of an epoch.

    Labels stay where the loader left them. A loss looks at those on the host to tell which tasks have any, and moves
    the rest itself, so that no step waits for a GPU.

    Several ranks each run the network on their own batch and take the losses of the joined one. A step is then exactly
    one process's, even for a Dice pooled over the batch or for labels that only some ranks have.
    """

    def __init__(
        self, *, task_weights: Mapping[str, float] | None = None, compiled: bool = False, **kwargs: Any
    ) -> None:
        check_switch("compile", compiled)
        require_joined()
        super().__init__(decollate=False, iteration_update=self._step, **kwargs)
        self.task_weights = task_weights or {}
        self.epoch_losses: dict[str, list[Tensor]] = {}
        self.add_event_handler(Events.STARTED, share, self.network)
        compiled = compiled and world_size() == 1 and keeping_compiled_activations() is not None
        self.forward: Any = torch.compile(self.network) if compiled else self.network

    def run(self) -> None:  # type: ignore[override]
        with keeping_freed_memory(any_size=True), keeping_compiled_activations() or nullcontext():
            super().run()

    @tuned_convolutions()  # not for validation, whose new threads would time them again each epoch
    def _step(self, engine: Engine, batchdata: dict[str, Tensor]) -> dict[str, Any]:
        batch = {key: torch.as_tensor(value) for key, value in batchdata.items()}
        batch["image"] = to_device(batch["image"], self.state.device)
        self.network.train()
        self.optimizer.zero_grad()
        prediction = self.inferer(batch["image"], self.forward)
        if complete := getattr(self.loss_function, "completed", None):
            batch = complete(batch)
        if world_size() > 1:
            batch |= {
                name: joined(to_device(value, self.state.device)) for name, value in batch.items() if name != "image"
            }
        tasks = self.loss_function(joined(prediction), batch)
        if unknown := self.task_weights.keys() - tasks.keys():
            raise InputError(f"task_weights names {', '.join(sorted(unknown))}; the losses are {', '.join(tasks)}")
        losses = {task: loss for task, loss in tasks.items() if loss is not None}
        shares = {task: world_size() * loss for task, loss in losses.items()}  # the ranks' parts get averaged
        if isinstance(self.optimizer, MultiAdaptiveAdam):
            self.optimizer.backward(shares)
        elif losses:
            torch.stack([self.task_weights.get(task, 1) * loss for task, loss in shares.items()]).sum().backward()
            if world_size() > 1:
                mean_gradients([parameter for parameter in self.network.parameters() if parameter.requires_grad])
        self.optimizer.step()
        self.state.output = {task: loss.detach() for task, loss in losses.items()}
        self._record_losses()
        self.fire_event(IterationEvents.MODEL_COMPLETED)
        return self.state.output

    def _record_losses(self) -> None:
        for task, loss in self.state.output.items():
            self.epoch_losses.setdefault(task, []).append(loss)
        if self.state.iteration % self.state.epoch_length == 0:
            means = {f"{task}_loss": torch.stack(losses).mean() for task, losses in self.epoch_losses.items()}
            if not all(mean.isfinite() for mean in means.values()):
                raise InputError(f"the loss is not finite in epoch {self.state.epoch}; lower the learning rate")
            self.state.metrics = {name: mean.item() for name, mean in means.items()}
            self.epoch_losses = {}
