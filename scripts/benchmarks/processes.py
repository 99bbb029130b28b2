"""Timing new processes, and the yardstick D."""

import json
import math
import re
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

# Spawned children inherit this process's peak memory, so each reports its own high-water mark as it ends.
CHILD = """
import atexit, pathlib, runpy, sys
report, scripts, code = sys.argv.pop(1), sys.argv.pop(1), sys.argv.pop(1)
sys.path.append(scripts)
status = pathlib.Path("/proc/self/status")
atexit.register(lambda: status.exists() and pathlib.Path(report).write_text(status.read_text()))
exec(code)
"""


class Timing(NamedTuple):
    seconds: float
    peak_gb: float  # NaN where the system does not tell it
    printed: str


def peak_gb(status: Path) -> float:
    peak = re.search(r"VmHWM:\s*(\d+)", status.read_text()) if status.exists() else None
    return int(peak[1]) * 1024 / 1e9 if peak else math.nan


def timed(code: str, arguments: Sequence[object] = ()) -> Timing:
    with tempfile.TemporaryDirectory() as folder:
        report, start = Path(folder, "status"), time.perf_counter()
        command = [sys.executable, "-c", CHILD, *map(str, (report, Path(__file__).parents[1], code, *arguments))]
        process = subprocess.run(command, capture_output=True, text=True, check=False)
        if process.returncode:
            sys.exit(f"{code} {arguments} failed:\n{process.stderr[-3000:]}")
        return Timing(time.perf_counter() - start, peak_gb(report), process.stdout)


def called(module: str, function: str, **arguments: Any) -> tuple[Any, float]:
    """What a function of this package returns in a new process, and that process's peak GB."""
    call = f"{module}.{function}(**json.loads(sys.argv[1]))"
    claim = "from eyebundles.core.memory import claim_process; claim_process()"
    code = f"import json; from benchmarks import {module}; {claim}; print('\\n' + json.dumps({call}))"
    timing = timed(code, [json.dumps(arguments, default=str)])
    return json.loads(timing.printed.splitlines()[-1]), timing.peak_gb


def decode_ms(photographs: Sequence[Path]) -> float:
    """D: decoding one of the photographs with Pillow, on one thread."""

    def decode() -> None:
        for path in photographs[:4]:
            Image.open(path).load()

    return 1000 * statistics.median(timeit.repeat(decode, number=1, repeat=11)) / len(photographs[:4])


def print_head(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    print_row(*columns)
    print_row(*["---"] * len(columns))


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
