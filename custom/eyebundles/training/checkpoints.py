"""Saving and resuming a training run."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Engine, Events
from ignite.handlers import Checkpoint, DiskSaver

from eyebundles.core.distributed import rank
from eyebundles.core.errors import InputError
from eyebundles.core.settings import check_switch
from eyebundles.core.weights import Description, described_state


class RunCheckpoints:
    """Writes `checkpoint.pt` after each epoch and the weights, `model.pt`, after the last.

    With a `validator`, `best.pt` holds the weights with its best key metric so far.

    Unlike MONAI's `CheckpointSaver` it writes atomically, saves no model after an error, and refuses a folder
    that holds an earlier run unless that run is being resumed.
    """

    def __init__(
        self,
        output_dir: str | Path,
        network: torch.nn.Module,
        state: dict[str, Any],
        settings: dict[str, Any],
        *,
        description: Description | None = None,
        validator: Engine | None = None,
        resume: bool = False,
    ) -> None:
        """`state` holds further parts to save; `settings` are plain values that a resumed run must share."""
        check_switch("resume", resume)
        self.folder = Path(str(output_dir))
        self.network = network
        self.state = {"network": network, **state}
        self.settings = json.loads(json.dumps(settings, default=str))  # a checkpoint can hold no Path
        self.description = description
        self.validator = validator
        self.resume = resume

    def attach(self, engine: Engine) -> None:
        self.state["trainer"] = engine
        engine.add_event_handler(Events.STARTED, self._start)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._save_checkpoint)
        engine.add_event_handler(Events.COMPLETED, self._save_weights, "model.pt")

    def _start(self, engine: Engine) -> None:
        self.settings = {**self.settings, "epochs": engine.state.max_epochs, "steps": engine.state.epoch_length}
        checkpoint = self.folder / "checkpoint.pt"
        if self.resume:
            if not checkpoint.is_file():
                raise InputError("there is no checkpoint to resume", checkpoint)
            saved = torch.load(checkpoint, map_location="cpu", weights_only=True)
            if changed := {name: old for name, old in saved["settings"].items() if old != self.settings.get(name)}:
                raise InputError(f"resume with the run's own settings: {changed}", checkpoint)
            Checkpoint.load_objects(self.state, saved)
            if self.validator is not None:
                vars(self.validator.state).update(saved.get("best", {}))
        elif any((self.folder / name).exists() for name in ("checkpoint.pt", "model.pt", "best.pt")):
            raise InputError("holds an earlier run; choose another output_dir, or pass --resume True", self.folder)
        self.folder.mkdir(parents=True, exist_ok=True)  # fails now rather than after an epoch

    def _save_checkpoint(self, engine: Engine) -> None:
        parts = {name: part.state_dict() for name, part in self.state.items()}
        parts["network"] = described_state(self.network, self.description)
        if self.validator is not None:
            parts["best"] = {name: getattr(self.validator.state, name) for name in ("best_metric", "best_metric_epoch")}
            if parts["best"]["best_metric_epoch"] == engine.state.epoch and not math.isnan(
                parts["best"]["best_metric"]
            ):
                self._save_weights("best.pt")
        self._save({**parts, "settings": self.settings}, "checkpoint.pt")

    def _save_weights(self, name: str) -> None:
        self._save(described_state(self.network, self.description), name)

    def _save(self, content: Mapping[str, Any], name: str) -> None:
        if rank() == 0:
            DiskSaver(self.folder, atomic=True, require_empty=False)(content, name)
