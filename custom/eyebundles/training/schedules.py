"""When a run validates, lowers its learning rates and stops."""

import logging
import math
from collections.abc import Mapping
from typing import Any

from ignite.engine import Engine, Events
from monai.engines import Evaluator
from monai.handlers import LrScheduleHandler
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LinearLR, LRScheduler

from eyebundles.core.errors import InputError

logger = logging.getLogger(__name__)


class Validation:
    """Validates every `interval` epochs and, unlike MONAI's `ValidationHandler`, after the last."""

    def __init__(self, validator: Evaluator, interval: int) -> None:
        self.validator = validator
        self.interval = interval

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, self._read_all)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._validate)

    def _read_all(self) -> None:
        """An unreadable file should stop the run now, not epochs later."""
        reader: Any = self.validator if hasattr(self.validator, "dataset") else self.validator.data_loader
        dataset = reader.dataset
        for index in range(len(dataset)):
            dataset[index]

    def _validate(self, engine: Engine) -> None:
        epoch = engine.state.epoch
        if self.validator.state.epoch_length and (epoch % self.interval == 0 or epoch == engine.state.max_epochs):
            self.validator.run(epoch)


def _validated(validator: Engine, epoch: int) -> bool:
    if not validator.state.epoch_length:
        raise InputError("this schedule needs validation data; raise validation_share")
    return validator.state.epoch == epoch


class TaskPlateau:
    """Divides a task's rate by 10 after `patience` epochs without a gain in its validation loss, down to `min_lr`.

    Stops after `stop_patience` epochs without a gain in any task. An optimizer with one rate for all tasks follows
    the sum of the losses under `task_weights`. Torch's `ReduceLROnPlateau` has one loss for all its groups.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        validator: Engine,
        patience: int,
        stop_patience: int,
        min_lr: float = 0,
        task_weights: Mapping[str, float] | None = None,
    ) -> None:
        self.optimizer = optimizer
        self.validator = validator
        self.patience = patience
        self.stop_patience = stop_patience
        self.min_lr = min_lr
        self.task_weights = task_weights or {}
        self.best: dict[str, tuple[float, int]] = {}  # each loss's lowest value, and its epoch
        self.last_drop: dict[int, int] = {}  # the epoch, by parameter group

    def step(self, trainer: Engine) -> None:
        epoch = trainer.state.epoch
        if not _validated(self.validator, epoch):
            return
        metrics = self.validator.state.metrics.items()
        losses = {name[:-5]: value for name, value in metrics if name.endswith("_loss") and not math.isnan(value)}
        if not losses:
            raise InputError("this schedule needs validation data with labels for the task in training")
        total = sum(self.task_weights.get(task, 1) * loss for task, loss in losses.items())
        for name, loss in {**losses, "": total}.items():
            self.best[name] = min(self.best.get(name, (math.inf, 0)), (loss, epoch))
        for index, group in enumerate(self.optimizer.param_groups):
            _, gained = self.best.get(group.get("task", ""), self.best[""])
            if epoch - max(gained, self.last_drop.get(index, 0)) >= self.patience:
                group["lr"], self.last_drop[index] = min(group["lr"], max(group["lr"] / 10, self.min_lr)), epoch
        if all(epoch - self.best[task][1] >= self.stop_patience for task in losses):
            logger.info("Stopping: no task has gained for %d epochs", self.stop_patience)
            trainer.state.max_epochs = epoch  # unlike `terminate`, this is part of the checkpoint

    def state_dict(self) -> dict[str, Any]:
        return {"best": self.best, "last_drop": self.last_drop}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.best, self.last_drop = state["best"], state["last_drop"]


class LinearDecay:
    """Takes an equal step off the rate after each epoch, which would reach 0 after `epochs`.

    From `min_epochs` on, stops once the validation `loss` has not gained for `patience` epochs. Ignite's
    `EarlyStopping` leaves no mark in the trainer's checkpoint, so resuming a stopped run would train on.
    """

    def __init__(self, optimizer: Optimizer, validator: Engine, epochs: int, min_epochs: int, patience: int) -> None:
        self.rates = LinearLR(optimizer, 1, 0, epochs)
        self.validator = validator
        self.min_epochs = min_epochs
        self.patience = patience
        self.best = (math.inf, 0)  # the lowest loss, and its epoch

    def step(self, trainer: Engine) -> None:
        self.rates.step()
        if _validated(self.validator, epoch := trainer.state.epoch):
            if math.isnan(loss := self.validator.state.metrics["loss"]):
                raise InputError("this schedule needs validation data with labels")
            self.best = min(self.best, (loss, epoch))
            if epoch >= self.min_epochs and epoch - self.best[1] >= self.patience:
                logger.info("Stopping: no gain for %d epochs", epoch - self.best[1])
                trainer.state.max_epochs = epoch

    def state_dict(self) -> dict[str, Any]:
        return {"best": self.best, "rates": self.rates.state_dict()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.best = state["best"]
        self.rates.load_state_dict(state["rates"])


class ScheduleHandler(LrScheduleHandler):
    """Steps a torch scheduler after each iteration, or one of ours after each epoch."""

    def __init__(self, schedule: LRScheduler | TaskPlateau | LinearDecay) -> None:
        stepped: Any = schedule  # MONAI's annotation admits none of them
        if isinstance(schedule, TaskPlateau | LinearDecay):
            super().__init__(stepped, print_lr=False, step_transform=lambda trainer: trainer)
        else:
            super().__init__(stepped, print_lr=False, epoch_level=False)
