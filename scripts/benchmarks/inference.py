"""Files in to files out, through each interface."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from PIL import Image

import eyebundles
from benchmarks.processes import Timing, called, decode_ms, print_head, print_row, timed
from benchmarks.samples import Sample, labelled_list, with_bscans
from eyebundles.core.bundle import BUNDLES, bundle_root
from eyebundles.io.inputs import OUTPUT_MARKER
from eyebundles.study.folder import WORK_FOLDER
from eyebundles.study.journal import FINISHED

INTERFACES = MONAI, COMMAND, PYTHON = "`monai.bundle run`", "command", "Python"
MODULE = "runpy.run_module({!r}, run_name='__main__', alter_sys=True)"  # as `python -m` does
CONFIGS = {"measure": ["inference", "measure"], "evaluate": ["train", "evaluate"]}


@dataclass(frozen=True)
class Bench:
    yardstick: list[Path]  # the photographs whose decoding is D
    device: str
    repeats: int
    work: Path

    @property
    def output(self) -> Path:
        return self.work / "results"

    def run(self, interface: str, task: str, inputs: Path, feature: str = "", **settings: Any) -> Timing:
        if feature != "resume":
            shutil.rmtree(self.output, ignore_errors=True)
        name = "measure" if feature == "measure" else task
        settings |= {} if feature == "measure" else {"device": self.device}
        if interface == PYTHON:
            return timed(f"import eyebundles; eyebundles.{name}(*sys.argv[1:], **{settings})", [inputs, self.output])
        if interface == COMMAND:
            options = [f"--{key}" if value is True else f"--{key}={value}" for key, value in settings.items()]
            return timed(MODULE.format("eyebundles"), [name, inputs, "--output", self.output, *options])
        root = bundle_root(BUNDLES[task])
        configs = [str(root / f"configs/{config}.json") for config in CONFIGS.get(feature, ["inference"])]
        settings |= {"bundle_root": root, "config_file": configs, "dataset_dir": inputs, "output_dir": self.output}
        return timed(MODULE.format("monai.bundle"), ["run", *(f"--{key}={value}" for key, value in settings.items())])

    def working_seconds(self) -> float:
        """Of the last run, from claiming its output folder to its last file."""
        start, end = (self.output / name for name in (f"{WORK_FOLDER}/{OUTPUT_MARKER}", FINISHED))
        return end.stat().st_mtime - start.stat().st_mtime

    def inputs(self, sample: Sample, count: int, feature: str) -> Path:
        folder = self.work / f"{sample.name}-{count}-{feature}"
        if feature == "evaluate":
            return labelled_list(sample.task, sample.files, count, folder)
        if feature == "measure" and not folder.exists():
            for result in getattr(eyebundles, sample.task)(sample.copies(count, self.work), folder, progress=False):
                _save_again(result.mask)
        if feature == "resume":
            self.run(COMMAND, sample.task, sample.copies(count, self.work))
        return folder if feature == "measure" else sample.copies(count, self.work)

    def report(self, sample: Sample, interface: str, feature: str = "", **settings: Any) -> None:
        """The time for many files is the best of `repeats`."""
        one = self.run(interface, sample.task, self.inputs(sample, 1, feature), feature, **settings)
        inputs, times, peaks = self.inputs(sample, sample.many, feature), [], []
        for _ in range(self.repeats):
            before = decode_ms(self.yardstick)
            many = self.run(interface, sample.task, inputs, feature, **settings)
            if feature == "evaluate":  # it claims no folder
                seconds = (many.seconds - one.seconds) / (sample.many - 1)
            else:
                seconds = self.working_seconds() / sample.many
            times.append((1000 * seconds / sample.units, min(before, decode_ms(self.yardstick))))
            peaks.append(many.peak_gb)
        each_ms, d_ms = min(times)
        cells = [f"{one.seconds:.1f} s", sample.many, f"{each_ms:.1f} ms", f"{each_ms / d_ms:.2f}"]
        print_row(f"{sample.task} {feature}".strip(), sample.name, interface, *cells, f"{max(peaks):.2f} GB")

    def report_plain(self, sample: Sample) -> None:
        """On few files, and few B-scans of each, where there is no GPU."""
        if self.device == "cpu" and sample.bscans:
            sample = replace(sample, files=[with_bscans(sample.files[0], 16, self.work / "plain.nii.gz")], bscans=16)
        count = 4 if self.device == "cpu" or sample.bscans else 40
        options = {
            "folder": replace(sample, name=f"plain-{sample.task}").copies(count, self.work),
            "device": self.device,
        }
        seconds, peak_gb = called("plain", "infer", task=sample.task, output=self.work / "plain", **options)
        each_ms, name = 1000 * seconds / sample.units, f"{sample.bscans} B-scans" if sample.bscans else sample.name
        cells = ["", count, f"{each_ms:.0f} ms", f"{each_ms / decode_ms(self.yardstick):.0f}", f"{peak_gb:.2f} GB"]
        print_row(f"{sample.task} baseline, paper-size", name, "plain MONAI", *cells)


def _save_again(mask: Path) -> None:
    """Other bytes count as a grader's correction."""
    if mask.suffix == ".png":
        Image.open(mask).copy().save(mask, compress_level=1)
    else:
        image: Any = nibabel.load(mask)
        nibabel.save(nibabel.Nifti1Image(np.asarray(image.dataobj), None, image.header), mask)


def report_inference(bench: Bench, bundles: Iterable[dict[str, Sample]]) -> None:
    columns = ["feature", "input", "interface", "one file, whole command", "files", "photograph or B-scan", "in D"]
    print_head("Files in to files out", *columns, "peak memory")
    once = replace(bench, repeats=1)
    for samples in bundles:
        usual = samples["usual"]
        bench.report_plain(usual)
        for size in ("usual", "small", "tenfold"):
            for interface in INTERFACES:
                (bench if size == "usual" else once).report(samples[size], interface)
        fewer = replace(usual, many=max(1, usual.many // 4))
        once.report(usual, COMMAND, "float32", precision="float32")
        once.report(usual, COMMAND, "resume")
        for interface in INTERFACES:
            once.report(fewer, interface, "measure")
        once.report(replace(usual, many=max(2, usual.many)), MONAI, "evaluate")
        if "stack" in samples:
            bench.report(samples["stack"], COMMAND, "`--stack`", stack=True)
        if "dicom" in samples:
            once.report(samples["dicom"], COMMAND, "`--dicom`", dicom=True)


def report_start_up(bench: Bench, photograph: Sample) -> None:
    """The commands take turns, so that a drift in the machine's speed meets them alike."""
    folder = photograph.copies(1, bench.work)
    turns = [
        {
            "`import monai`": timed("import monai").seconds,
            "`eyebundles --help`": timed(MODULE.format("eyebundles"), ["--help"]).seconds,
            **{f"one photograph, {name}": bench.run(name, "glaucoma", folder).seconds for name in INTERFACES},
        }
        for _ in range(2 * bench.repeats)
    ]
    print_head("Start-up", "whole process", "time")
    for name in turns[0]:
        print_row(name, f"{min(turn[name] for turn in turns):.2f} s")


def report_memory(bench: Bench, photographs: Sample, scans: dict[str, Sample], most: int) -> None:
    print_head("Memory", "input", "peak memory", "whole command")
    runs = {
        f"{count:,} photographs": ("glaucoma", photographs.copies(count, bench.work))
        for count in (max(1, most // 100), most)
    }
    runs |= {scans[size].name: ("drusen", scans[size].files[0]) for size in ("usual", "tenfold")}
    for name, run in runs.items():
        timing = bench.run(COMMAND, *run)
        print_row(name, f"{timing.peak_gb:.2f} GB", f"{timing.seconds:.0f} s")
