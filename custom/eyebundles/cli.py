"""The `eyebundles` command."""

import argparse
import atexit
import gc
import logging
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import eyebundles
from eyebundles.core.bundle import BUNDLES, bundle_root, import_monai
from eyebundles.core.errors import OUT_OF_MEMORY, SOME_FAILED, InputError, memory_ran_out
from eyebundles.core.memory import claim_process
from eyebundles.core.settings import PRECISIONS


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="eyebundles",
        allow_abbrev=False,
        description="Retinal image analysis. For research, not for diagnosis.",
        epilog=f"Exit status: 0 finished, 2 could not run, {SOME_FAILED} finished but some inputs failed.",
    )
    commands = parser.add_subparsers(dest="command", required=True)

    def add_command(name: str, summary: str, inputs: str | None) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if inputs:
            command.add_argument("paths", nargs="+", metavar="PATH", help=f"{inputs}, or folders")
            command.add_argument("-o", "--output", required=True, metavar="OUT", help="folder for the results")
            command.add_argument(
                "--weights", metavar="FILE", help="a model.pt or an export, in place of the shipped one"
            )
            command.add_argument("--no-overlays", dest="overlays", action="store_false", help="write no pictures")
            command.add_argument("--dicom", action="store_true", help="for DICOM inputs, write DICOM results too")
        command.add_argument("--device", help="cpu, cuda, cuda:1, ... (default: cuda if present)")
        command.add_argument(
            "--precision", choices=PRECISIONS, default="auto", help="auto is bfloat16 where it is native"
        )
        command.add_argument("--no-progress", dest="progress", action="store_false", help="show no progress bar")
        return command

    add_command(
        "glaucoma", "disc, cup, cup-to-disc ratio and glaucoma probability", "whole photographs, CSV or Excel lists"
    )
    drusen = add_command(
        "drusen", "retinal surfaces, drusen and their volume", "OCT volumes, B-scans, CSV or Excel lists"
    )
    drusen.add_argument("--stack", action="store_true", help="the images of each folder are one volume")
    drusen.add_argument(
        "--spacing", nargs="+", type=float, metavar="UM", help="A-scan, depth and B-scan spacing in µm, or depth alone"
    )
    drusen.add_argument("--side", metavar="right|left", help="the eye, to name the nasal and temporal ETDRS fields")
    drusen.add_argument("--first-bscan", metavar="superior|inferior", help="where it lies, to name those fields")
    drusen.add_argument(
        "--fovea", nargs=2, type=float, metavar=("A-SCAN", "B-SCAN"), help="counted from 0 (default: found in the scan)"
    )
    summary = "a run's table again, from the masks or surfaces that graders corrected"
    measure = commands.add_parser("measure", help=summary, description=summary, allow_abbrev=False)
    measure.add_argument("run", metavar="RUN", help="the output folder of a finished run")
    measure.add_argument("-o", "--output", required=True, metavar="OUT", help="another folder, for the results")
    measure.add_argument(
        "--corrections",
        nargs="+",
        action="extend",
        default=[],
        metavar="PATH",
        help="files, folders or lists, unless corrected in RUN",
    )
    measure.add_argument("--no-overlays", dest="overlays", action="store_false", help="write no pictures")
    measure.add_argument("--no-progress", dest="progress", action="store_false", help="show no progress bar")
    demo = add_command("demo", "run both bundles on a sample photograph and a synthetic OCT phantom", None)
    demo.add_argument(
        "-o", "--output", type=Path, default="eyebundles-demo", metavar="OUT", help="(default: %(default)s)"
    )

    def add_tool(name: str, tool: Callable[..., Any], summary: str, *, writes: bool = True, **paths: str) -> None:
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        command.set_defaults(tool=tool)
        for path, meaning in paths.items():
            command.add_argument(path, metavar=path.upper(), help=meaning)
        if writes:
            command.add_argument("-o", "--output", required=True, metavar="OUT", help="folder for the lists")

    add_tool("import", _import, "write training lists for REFUGE and DRISHTI-GS", folder="the unpacked downloads")
    add_tool("register", _register, "register angiograms for pre-training", pairs="a CSV list of image and angiogram")
    runs = {"first": "an evaluation's output folder", "second": "another, on the same list"}
    add_tool("compare", _compare, "test the differences between two evaluations", writes=False, **runs)
    summary = "write a model as one file for torch.export or ONNX, which --weights takes too"
    export = commands.add_parser("export", help=summary, description=summary, allow_abbrev=False)
    export.add_argument("bundle", choices=BUNDLES)
    export.add_argument("-o", "--output", required=True, metavar="FILE", help="a new .pt2 or .onnx file")
    export.add_argument("--weights", metavar="FILE", help="a model.pt to use in place of the shipped one")
    export.set_defaults(tool=_export)
    where = commands.add_parser("where", help="print a bundle's folder, for monai.bundle run", allow_abbrev=False)
    where.add_argument("bundle", nargs="?", choices=BUNDLES, help="(default: both)")
    where.set_defaults(tool=_where)
    return parser


def _analyse(command: str, options: dict[str, Any]) -> dict[str, str]:
    import_monai()
    if command == "demo":
        from eyebundles.demo import run_demo  # slow to import, as are the tools below

        results = run_demo(**options)
    else:
        results = getattr(eyebundles, command)(**options)
    return {str(result.source): result.message for result in results if result.status == "failed"}


def _where(bundle: str | None) -> None:
    print(*(bundle_root(name) for task, name in BUNDLES.items() if bundle in (None, task)), sep="\n")


def _export(bundle: str, output: str, weights: str | None) -> None:
    kind = eyebundles.GlaucomaModel if bundle == "glaucoma" else eyebundles.DrusenModel
    print(eyebundles.export(kind.load(weights, device="cpu"), output))


def _import(folder: str, output: str) -> None:
    from eyebundles.fundus.training.importing import import_sets

    for path, rows in import_sets(folder, output).items():
        masks = sum(bool(row.get("mask") or row.get("disc")) for row in rows)
        diagnoses = sum(row["glaucoma"] is not None for row in rows)
        print(f"{path}: {len(rows)} photographs, {masks} masks, {diagnoses} diagnoses")


def _register(pairs: str, output: str) -> dict[str, str]:
    from eyebundles.fundus.paper.pairs import register_pairs

    return register_pairs(pairs, output)


def _compare(first: str, second: str) -> None:
    from eyebundles.evaluation.markdown import comparison_table
    from eyebundles.fundus.scores import compare_runs as compare_photographs
    from eyebundles.oct.evaluation import compare_runs as compare_eyes

    compare = compare_eyes if Path(first, "eyes.csv").exists() else compare_photographs
    print(comparison_table(compare(first, second)), end="")


def _skip_last_collection() -> None:
    """The exit need not search for garbage. But Triton, which torch.export imports, would list its own as leaked."""
    if "triton" not in sys.modules:
        gc.freeze()


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(build_parser().parse_args(arguments))
    command, tool = options.pop("command"), options.pop("tool", None)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("eyebundles").setLevel(logging.INFO)
    logging.getLogger("ignite").setLevel(logging.CRITICAL)  # it would repeat each error twice
    if arguments is None:  # the process is our own
        atexit.register(_skip_last_collection)
        claim_process()
    try:
        failures = (tool(**options) or {}) if tool else _analyse(command, options)
    except (InputError, OSError) as error:
        print(f"eyebundles: {error}", file=sys.stderr)
        return 2
    except ModuleNotFoundError as error:
        print(f'eyebundles: {error}; install the train extra: pip install -e ".[train]"', file=sys.stderr)
        return 2
    except (MemoryError, RuntimeError) as error:
        if not memory_ran_out(error):
            raise
        print(f"eyebundles: {OUT_OF_MEMORY}", file=sys.stderr)
        return 2
    for source, message in list(failures.items())[: None if tool else 10]:  # results.csv has the rest
        print(f"failed: {source}: {message}", file=sys.stderr)
    return SOME_FAILED if failures else 0
