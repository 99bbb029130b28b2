"""Time both bundles from files in to files out, with default settings, through each interface.

    python scripts/benchmark.py [--photographs FOLDER] [--volume FILE] [--memory]

Without options it uses the demo's photograph at 1634 px and a phantom of 145 B-scans of 512 x 496.
Each interface runs in a new process on few inputs and on many. The difference, per added input, leaves start-up out.
--memory gives the peak memory on 100 and 10,000 photographs, and on the volume and one ten times its size.
"""

import argparse
import itertools
import math
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from PIL import Image
from skimage.data import retina

from eyebundles.bundle import DRUSEN, GLAUCOMA, bundle_root
from eyebundles.oct.phantom import make_phantom
from eyebundles.oct.reading import read_scan

# Spawned children inherit this process's peak memory, so each reports its own high-water mark as it ends.
CHILD = """
import atexit, pathlib, runpy, sys
report, code = sys.argv.pop(1), sys.argv.pop(1)
status = pathlib.Path("/proc/self/status")
atexit.register(lambda: status.exists() and pathlib.Path(report).write_text(status.read_text()))
exec(code)
"""


def interfaces(task: str, bundle: str, inputs: Path, output: Path) -> dict[str, list[str]]:
    """Python code for each interface, then its arguments."""
    root = bundle_root(bundle)
    settings = {"bundle_root": root, "config_file": root / "configs/inference.json"}
    settings |= {"dataset_dir": inputs, "output_dir": output}
    module = "runpy.run_module({!r}, run_name='__main__')"
    return {
        "monai.bundle run": [module.format("monai.bundle"), "run", *(f"--{k}={v}" for k, v in settings.items())],
        "command": [module.format("eyebundles"), task, str(inputs), "--output", str(output)],
        "Python": [f"import eyebundles; eyebundles.{task}(*sys.argv[1:])", str(inputs), str(output)],
    }


def timed(command: list[str], work: Path) -> tuple[float, float]:
    """Seconds, and peak GB where the system tells it."""
    report = work / "status"
    shutil.rmtree(work / "results", ignore_errors=True)  # or the run would resume
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", CHILD, report, *command], check=True, capture_output=True)
    seconds = time.perf_counter() - start
    peak = re.search(r"VmHWM:\s*(\d+)", report.read_text()) if report.exists() else None
    return seconds, int(peak[1]) * 1024 / 1e9 if peak else math.nan


def copies(files: list[Path], count: int, folder: Path) -> Path:
    folder.mkdir()
    for index, path in zip(range(count), itertools.cycle(files)):
        (folder / f"{index}-{path.name}").symlink_to(path.resolve())
    return folder


def report_task(
    task: str, bundle: str, files: list[Path], many: int, unit: str, units_per_file: int, work: Path
) -> None:
    folders = [copies(files, count, work / f"{task}-{count}") for count in (1, many)]
    commands = [interfaces(task, bundle, folder, work / "results") for folder in folders]
    for name in commands[0]:
        runs = [[timed(command[name], work) for _ in range(3)] for command in commands]
        one_s, many_s = (min(seconds for seconds, _ in run) for run in runs)
        each_ms = 1000 * (many_s - one_s) / ((many - 1) * units_per_file)
        peak_gb = max(peak for _, peak in runs[1])
        print(f"| {task} | {name} | {each_ms:.0f} ms per {unit} | {one_s:.1f} s | {peak_gb:.2f} GB |", flush=True)


def report_memory(photographs: list[Path], volume: Path, work: Path) -> None:
    image: Any = nibabel.load(volume)
    voxels, bscan_axis = np.asarray(image.dataobj), read_scan(volume)[1].axes[0]
    nibabel.save(nibabel.Nifti1Image(np.concatenate([voxels] * 10, bscan_axis), image.affine), work / "tenfold.nii")
    runs = {
        f"{count} photographs": ("glaucoma", GLAUCOMA, copies(photographs, count, work / str(count)))
        for count in (100, 10_000)
    }
    runs |= {
        f"{times * voxels.size / 1e6:.0f} million voxels": ("drusen", DRUSEN, path)
        for times, path in ((1, volume), (10, work / "tenfold.nii"))
    }
    for name, run in runs.items():
        _, peak_gb = timed(interfaces(*run, work / "results")["command"], work)
        print(f"| {name} | {peak_gb:.2f} GB |", flush=True)


def decode_ms(path: Path) -> float:
    return 1000 * statistics.median(timeit.repeat(lambda: Image.open(path).load(), number=1, repeat=15))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--photographs", type=Path, help="a folder of full-size JPEG photographs")
    parser.add_argument("--volume", type=Path, help="a NIfTI OCT volume")
    parser.add_argument("--memory", action="store_true", help="measure how memory grows, in place of the times")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        sample, volume = work / "sample.jpg", arguments.volume or work / "phantom.nii.gz"
        Image.fromarray(retina()).resize((1634, 1634)).save(sample, quality=95)
        if arguments.volume is None:
            make_phantom((145, 496, 512), (11.2, 3.87, 30.0)).save(volume)
        photographs = sorted(arguments.photographs.glob("*.jpg")) if arguments.photographs else [sample]
        if not photographs:
            parser.error(f"{arguments.photographs} holds no .jpg file")

        if arguments.memory:
            report_memory(photographs, volume, work)
            return
        print(f"{os.cpu_count()} cores; decoding {photographs[0].name} takes {decode_ms(photographs[0]):.0f} ms\n")
        print("| bundle | interface | start-up aside | one file, whole command | peak memory |\n" + "| --- " * 5 + "|")
        report_task("glaucoma", GLAUCOMA, photographs, 101, "photograph", 1, work)
        report_task("drusen", DRUSEN, [volume], 5, "B-scan", len(read_scan(volume)[0]), work)


if __name__ == "__main__":
    main()
