"""A run's curves, for TensorBoard."""

import math
import time
from pathlib import Path

from ignite.engine import Engine, Events

from eyebundles.core.distributed import rank


class TensorBoardCurves:
    """Writes each epoch's losses, learning rates and validation scores.

    MONAI's `TensorBoardStatsHandler` creates its file when the config is built, even in a folder that the run refuses.
    """

    def __init__(self, output_dir: str | Path, validator: Engine) -> None:
        self.folder = Path(str(output_dir)) / "tensorboard"
        self.validator = validator

    def attach(self, engine: Engine) -> None:
        if rank() > 0:
            return
        engine.add_event_handler(Events.STARTED, self._open)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._write)
        engine.add_event_handler(Events.COMPLETED, lambda: self.writer.close())

    def _open(self, engine: Engine) -> None:
        from torch.utils.tensorboard import SummaryWriter  # the `train` extra

        # TensorBoard reads files in the order of their names, which within one second is not that of their making.
        while any(self.folder.glob(f"events.out.tfevents.{int(time.time())}.*")):
            time.sleep(0.05)
        self.writer = SummaryWriter(str(self.folder), purge_step=engine.state.epoch + 1)

    def _write(self, engine: Engine) -> None:
        groups = engine.optimizer.param_groups  # type: ignore[attr-defined]
        curves = {
            "training": engine.state.metrics,
            "learning_rate": {group.get("task", "all"): group["lr"] for group in groups},
            "validation": self.validator.state.metrics if self.validator.state.epoch == engine.state.epoch else {},
        }
        for part, values in curves.items():
            for name, value in values.items():
                if not math.isnan(value):
                    self.writer.add_scalar(f"{part}/{name}", value, engine.state.epoch)
        self.writer.flush()
