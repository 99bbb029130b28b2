"""Requests to a warm MONAI Label server on this computer."""

import shutil
import socket
import statistics
import subprocess
import sys
import time
import timeit
import urllib.request
from contextlib import suppress
from functools import partial
from pathlib import Path

import label_server

from benchmarks.processes import peak_gb, print_head, print_row
from benchmarks.samples import Sample
from eyebundles.io.images import format_suffix

START_SECONDS = 120


def report_label(samples: list[Sample], work: Path) -> None:
    print_head("MONAI Label, warm", "bundle", "input", "requests", "median", "the server's peak memory so far")
    if not label_server.PYTHON.exists():
        print("\nNot run; it needs: python scripts/label_server.py --install")
        return
    (studies := work / "studies").mkdir()
    for index, sample in enumerate(samples):
        shutil.copy(sample.files[0], studies / f"image{index}{format_suffix(sample.files[0])}")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def ask(route: str, method: str = "POST") -> None:
        request = urllib.request.Request(f"http://127.0.0.1:{port}/{route}", method=method)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
            answer.read()

    command = [sys.executable, label_server.__file__, str(studies), f"--port={port}"]
    with (work / "label.log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log, cwd=work) as server:
        try:
            for _ in range(START_SECONDS):
                with suppress(OSError):
                    ask("info/", "GET")
                    break
                time.sleep(1)
            for index, sample in enumerate(samples):
                count = 15 if sample.units == 1 else 3
                request = partial(ask, f"infer/{sample.task}?image=image{index}")
                seconds = statistics.median(timeit.repeat(request, number=1, repeat=count + 1)[1:])
                memory = peak_gb(Path(f"/proc/{server.pid}/status"))
                print_row(sample.task, sample.name, count, f"{seconds:.2f} s", f"{memory:.2f} GB")
        finally:
            server.kill()
