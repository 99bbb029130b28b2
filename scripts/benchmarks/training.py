"""Training steps: the papers' networks against the plain way, and the shipped networks' loaders."""

import itertools
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ignite.engine import Engine, Events

from benchmarks import plain
from benchmarks.processes import called, print_head, print_row
from benchmarks.samples import Sample, labelled_list, with_bscans
from eyebundles.core.bundle import BUNDLES, run_configs
from eyebundles.training.acceleration import can_compile

PAPER_BATCH = 16  # B-scans
SMALL_INPUTS: dict[str, dict[str, int]] = {"glaucoma": {"retina_px": 128}, "drusen": {"rows": 64, "columns": 64}}


def steps(task: str, way: str, count: int, warm_up: int, overlays: list[str], settings: Any) -> dict[str, Any]:
    """The losses of `count` steps and, after the `warm_up`, a step's seconds and the loader's share of them."""
    losses, marks, waits = [], {}, []

    def stepped(loss: torch.Tensor) -> None:
        losses.append(loss)
        if len(losses) in (warm_up, count):
            loss.item()  # waits for a GPU
        marks[len(losses)] = time.perf_counter()

    def follow(trainer: Any) -> None:
        stepped(torch.stack(list(trainer.state.output.values())).sum())
        if len(losses) == count:
            trainer.terminate()

    with tempfile.TemporaryDirectory() as output:
        settings |= {"dataset_dir": Path(settings["dataset_dir"]), "output_dir": Path(output), "validation_share": 0}
        part = run_configs(BUNDLES[task], "train", *overlays, **settings, run=[]).get_parsed_content
        trainer: Engine = part("train#trainer")
        torch.manual_seed(0)  # both ways see the same batches
        if way == "plain":
            batches, rate = itertools.islice(part("train#dataloader"), count), part("learning_rate")
            for loss in plain.train(part("network"), part("loss"), batches, rate, adam_per_task=task == "glaucoma"):
                stepped(loss)
        else:
            if hasattr(part("network"), "stem"):
                part("network").stem.requires_grad_(False)  # as with its ImageNet weights
            trainer.add_event_handler(Events.ITERATION_COMPLETED, follow)
            trainer.add_event_handler(Events.ITERATION_STARTED, lambda: waits.append(time.perf_counter()))
            trainer.run()
    seconds = marks[count] - marks[warm_up]
    waited = sum(waits[step] - marks[step] for step in range(warm_up, len(waits)))
    return {"losses": torch.stack(losses).tolist(), "seconds": seconds / (count - warm_up), "loader": waited / seconds}


def _list(sample: Sample, count: int, work: Path) -> Path:
    """With more than `count` of the paper's batches."""
    files, rows = sample.files, count + 1
    if sample.task == "drusen":
        files = [with_bscans(files[0], PAPER_BATCH, work / "batch.nii")]
    return labelled_list(sample.task, files, rows, work / f"{sample.task}-list-{count}")


def report_papers(samples: list[Sample], device: str, scale: float, work: Path) -> None:
    columns = ["bundle", "input", "way", "step", "speed-up", "peak memory", "steps", "loss, first and last tenth"]
    print_head("Training the papers' networks", *columns, "largest gap from plain")
    ways: dict[str, dict[str, bool]] = {"plain": {"compile": False}, "ours": {"compile": False}}
    ways |= {"ours, compiled": {"compile": True}} if can_compile(device) else {}
    full_size = (5, 1) if device == "cpu" else (100, 20)
    for sample, small in itertools.product(samples, (False, True)):
        count, warm_up = (max(3, round(100 * scale)), 2) if small else full_size
        size = SMALL_INPUTS[sample.task] if small or scale < 1 else {}
        settings = {"dataset_dir": _list(sample, count, work), "device": device, **size}
        runs = {}
        for way, own in ways.items():
            options = {"count": count, "warm_up": warm_up, "overlays": ["paper/recipe"], "settings": settings | own}
            runs[way], peak_gb = called("training", "steps", task=sample.task, way=way, **options)
            losses, seconds, tenth = np.array(runs[way]["losses"]), runs[way]["seconds"], max(1, count // 10)
            print_row(
                *(sample.task, f"{next(iter(size.values()))} px" if size else "paper's", way),
                *(f"{1000 * seconds:.0f} ms", f"{runs['plain']['seconds'] / seconds:.2f}", f"{peak_gb:.1f} GB", count),
                f"{losses[:tenth].mean():.4f}, {losses[-tenth:].mean():.4f}",
                "" if way == "plain" else f"{np.abs(losses - runs['plain']['losses']).max():.4f}",
            )


def report_shipped(lists: dict[str, tuple[Path, list[str]]], device: str, scale: float) -> None:
    """`lists` has each bundle's folder and overlays."""
    print_head("Training the shipped networks", "bundle", "step", "of it in the loader", "peak memory")
    for task, (folder, overlays) in lists.items():
        options = {"count": max(3, round(55 * scale)), "warm_up": 2, "overlays": overlays}
        run, peak_gb = called(
            "training", "steps", task=task, way="ours", **options, settings={"dataset_dir": folder, "device": device}
        )
        print_row(task, f"{1000 * run['seconds']:.0f} ms", f"{run['loader']:.0%}", f"{peak_gb:.1f} GB")
