"""A loaded model's calls, beside a run on a folder in the same process."""

import statistics
import tempfile
import timeit
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import eyebundles
from benchmarks.processes import decode_ms, print_head, print_row
from benchmarks.samples import Sample

MODELS: dict[str, Any] = {"glaucoma": eyebundles.GlaucomaModel, "drusen": eyebundles.DrusenModel}


def report_models(samples: Iterable[Sample], yardstick: Sequence[Path], device: str, work: Path) -> None:
    print_head("A loaded model", "bundle", "input", "`load`", "`predict` of one", "of many", "in a folder run", "D")
    for sample in samples:
        print_row(sample.task, sample.name, *_times(sample, device, work), f"{decode_ms(yardstick):.1f} ms")


def _times(sample: Sample, device: str, work: Path) -> list[str]:
    """For each photograph or B-scan."""
    folder = sample.copies(max(1, sample.many // 4), work)
    files, model = sorted(folder.iterdir()), MODELS[sample.task].load(device=device)

    def run() -> None:
        with tempfile.TemporaryDirectory(dir=work) as output:
            getattr(eyebundles, sample.task)(folder, output, device=device, progress=False)

    load = min(timeit.repeat(lambda: MODELS[sample.task].load(device=device), number=1, repeat=2))
    one = statistics.median(timeit.repeat(lambda: model.predict(files[0]), number=1, repeat=max(3, len(files) // 2)))
    many, whole = (min(timeit.repeat(call, number=1, repeat=2)) for call in (lambda: model.predict(files), run))
    each = (one, many / len(files), (whole - load) / len(files))
    return [f"{load:.2f} s", *(f"{1000 * seconds / sample.units:.1f} ms" for seconds in each)]
