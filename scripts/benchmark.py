"""Time every feature through every interface, beside a plain MONAI pipeline, and print Markdown tables.

    python scripts/benchmark.py [--photographs FOLDER] [--volume FILE] [--data DATA] [--parts PART...]

Without options it uses the demo's photograph at 1634 px and a phantom of 145 B-scans of 512 x 496.
docs/reference/speed.md describes the method.
"""

import argparse
import os
import tempfile
from pathlib import Path

import torch
from benchmarks.inference import Bench, report_inference, report_memory, report_start_up
from benchmarks.label import report_label
from benchmarks.models import report_models
from benchmarks.processes import decode_ms
from benchmarks.samples import Sample, labelled_list, photograph_samples, scan_samples
from benchmarks.training import report_papers, report_shipped
from correct_labels import write_lists

from eyebundles.core.memory import claim_process
from eyebundles.core.runtime import default_device, used_precision

PARTS = ("inference", "models", "start-up", "label", "papers", "shipped", "memory")


def shipped_lists(data: Path | None, samples: list[Sample], work: Path) -> dict[str, tuple[Path, list[str]]]:
    if data is None:
        return {each.task: (labelled_list(each.task, each.files, 4, work / each.task), []) for each in samples}
    write_lists(data.resolve(), work / "labels")
    return {"glaucoma": (data, ["reproduce"]), "drusen": (work / "labels", ["reproduce"])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--photographs", type=Path, help="a folder of full-size JPEGs; decoding one is D")
    parser.add_argument("--volume", type=Path, help="a NIfTI OCT volume")
    parser.add_argument("--data", type=Path, help="the shipped networks' training data, as in docs/how-to/reproduce.md")
    parser.add_argument("--device", default=str(default_device()), help="(default: %(default)s)")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS, help="(default: all)")
    parser.add_argument("--memory", dest="parts", action="store_const", const=["memory"], help="that part alone")
    parser.add_argument("--quick", action="store_true", help="few and small runs, to see that it works")
    options = parser.parse_args()
    files = sorted(options.photographs.glob("*.jpg")) if options.photographs else []
    if options.photographs and not files:
        parser.error(f"{options.photographs} holds no .jpg file")
    scale, device = 0.02 if options.quick else 1, torch.device(options.device)
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        photographs = photograph_samples(files, round(256 * scale), work)
        scans = scan_samples(options.volume, round(256 * scale), work)
        usual = [photographs["usual"], scans["usual"]]
        bench = Bench(usual[0].files, options.device, 1 if options.quick else 2, work)
        gpu = f", {torch.cuda.get_device_name(device)}" if device.type == "cuda" else ""
        precision = used_precision("auto", device)
        print(f"{os.cpu_count()} cores{gpu}, torch {torch.__version__}, {precision}")
        print(f"D, decoding a {usual[0].name}: {decode_ms(bench.yardstick):.1f} ms")
        sizes = [each[size] for size in ("small", "usual", "tenfold") for each in (photographs, scans)]
        parts = {
            "inference": lambda: report_inference(bench, (photographs, scans)),
            "models": lambda: report_models(sizes[:4], bench.yardstick, options.device, work),
            "start-up": lambda: report_start_up(bench, usual[0]),
            "label": lambda: report_label(sizes, work),
            "papers": lambda: report_papers(usual, options.device, scale, work),
            "shipped": lambda: report_shipped(shipped_lists(options.data, usual, work), options.device, scale),
            "memory": lambda: report_memory(bench, usual[0], scans, round(10_000 * scale)),
        }
        for part in options.parts:
            parts[part]()


if __name__ == "__main__":
    claim_process()
    main()
