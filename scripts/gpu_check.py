"""Everything that needs a GPU, with no network: the CUDA tests, the benchmark, and training at the papers' size.

    python scripts/gpu_check.py OUT [--data DATA] [--epochs 2]

With DATA (see docs/how-to/reproduce.md), both papers' networks train on real eyes; without it, on the demo's
photograph and a phantom, which shows only that training runs. Each step's output goes to OUT, and repeating the
command resumes training. Further options go to the training configs.
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

import torch
from benchmarks.samples import labelled_list, photograph_samples, scan_samples

from eyebundles.core.bundle import BUNDLES, bundle_root

ROOT = Path(__file__).resolve().parents[1]
REAL_LISTS = {"glaucoma": "fundus/refuge-validation", "drusen": "oct/kermany-training"}
STEPS = ("tests", "benchmark", "glaucoma", "drusen")


def training_list(task: str, data: Path | None, output: Path) -> Path:
    if data is not None:
        return data / REAL_LISTS[task]
    if not (folder := output / f"{task}-list").joinpath("index.csv").exists():
        folder.mkdir(exist_ok=True)
        samples = photograph_samples([], 1, folder) if task == "glaucoma" else scan_samples(None, 1, folder)
        files = [Path(shutil.copy(path, folder)) for path in sorted(samples["small"].copies(8, folder).iterdir())]
        labelled_list(task, files, len(files), folder)  # each copy counts as a patient
    return folder


def command(step: str, options: argparse.Namespace, settings: list[str]) -> list[object]:
    data, output = options.data and options.data.resolve(), options.output.resolve()
    if step == "tests":
        return ["-m", "pytest", "-m", "cuda", ROOT / "tests"]
    if step == "benchmark":
        parts = ["--parts", "papers", "inference", "shipped"]
        return [
            ROOT / "scripts/benchmark.py",
            f"--device={options.device}",
            *parts,
            *([f"--data={data}"] if data else []),
        ]
    root = bundle_root(BUNDLES[step])
    own = {
        "bundle_root": root,
        "config_file": [str(root / "configs" / name) for name in ("train.json", "paper/recipe.json")],
        "dataset_dir": training_list(step, data, output),
        "output_dir": output / step,
        "device": options.device,
        "resume": (output / step / "checkpoint.pt").exists(),
    }
    return ["-m", "monai.bundle", "run", *(f"--{name}={value}" for name, value in own.items()), *settings]


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("output", type=Path)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=STEPS, help="(default: all)")
    parser.add_argument("--device", default="cuda")
    options, settings = parser.parse_known_args()
    if not torch.cuda.is_available() and (options.device != "cpu" or "tests" in options.steps):
        parser.error("torch finds no CUDA device")
    options.output.mkdir(parents=True, exist_ok=True)
    if options.data:  # the tests then check the published figures on the GPU
        os.environ["EYEBUNDLES_DATA"] = str(options.data.resolve())
    failures = 0
    for step in options.steps:
        with (log := options.output / f"{step}.log").open("a") as stream:
            arguments = [sys.executable, *map(str, command(step, options, settings))]
            status = subprocess.call(arguments, stdout=stream, stderr=subprocess.STDOUT)
        print(f"{step}: {'failed' if status else 'passed'}; see {log}", flush=True)
        failures += bool(status)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
