"""The `eyebundles` command."""

import argparse
import logging
import sys
from collections.abc import Sequence
from pathlib import Path

from eyebundles import api
from eyebundles.errors import SOME_FAILED, InputError
from eyebundles.settings import PRECISIONS


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="eyebundles",
        description="Retinal image analysis. For research, not for diagnosis.",
        epilog=f"Exit status: 0 finished, 2 could not run, {SOME_FAILED} finished but some inputs failed.",
    )
    commands = parser.add_subparsers(dest="command", required=True)

    def add_command(name: str, summary: str, inputs: str | None) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if inputs:
            command.add_argument("paths", nargs="+", metavar="PATH", help=f"{inputs}, or folders of them")
            command.add_argument("-o", "--output", required=True, metavar="OUT", help="folder for the results")
            command.add_argument("--weights", metavar="FILE", help="a model.pt to use in place of the shipped one")
            command.add_argument("--no-overlays", dest="overlays", action="store_false", help="write no pictures")
        command.add_argument("--device", help="cpu, cuda, cuda:1, ... (default: cuda if present)")
        command.add_argument(
            "--precision", choices=PRECISIONS, default="auto", help="auto is bfloat16 where it is native"
        )
        command.add_argument("--no-progress", dest="progress", action="store_false", help="show no progress bar")
        return command

    add_command("glaucoma", "disc, cup, cup-to-disc ratio and glaucoma probability", "whole fundus photographs")
    drusen = add_command("drusen", "retinal surfaces, drusen and their volume", "OCT volumes or B-scans")
    drusen.add_argument("--stack", action="store_true", help="the images of each folder are one volume")
    drusen.add_argument(
        "--spacing", nargs="+", type=float, metavar="UM", help="A-scan, depth and B-scan spacing in µm, or depth alone"
    )
    demo = add_command("demo", "run both bundles on a sample photograph and a synthetic OCT phantom", None)
    demo.add_argument(
        "-o", "--output", type=Path, default="eyebundles-demo", metavar="OUT", help="(default: %(default)s)"
    )
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(build_parser().parse_args(arguments))
    command = options.pop("command")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("eyebundles").setLevel(logging.INFO)
    results: Sequence[api.Result]
    try:
        if command == "demo":
            from eyebundles.demo import run_demo  # slow to import

            results = run_demo(**options)
        else:
            results = api.glaucoma(**options) if command == "glaucoma" else api.drusen(**options)
    except (InputError, OSError) as error:
        print(f"eyebundles: {error}", file=sys.stderr)
        return 2
    failed = [result for result in results if result.status == "failed"]
    for result in failed[:10]:
        print(f"failed: {result.source}: {result.message}", file=sys.stderr)
    return SOME_FAILED if failed else 0
