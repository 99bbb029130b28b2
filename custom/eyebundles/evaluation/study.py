"""What the scripts that compare a paper's models share: their options, and their table."""

import argparse
import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from eyebundles.core.errors import InputError
from eyebundles.core.memory import claim_process
from eyebundles.evaluation.markdown import markdown_table, with_interval
from eyebundles.evaluation.tables import Scores, read_scores
from eyebundles.io.earlier import keep_as_earlier


def study_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    return parser


def add_sizes(parser: argparse.ArgumentParser, sizes: Mapping[str, Mapping[str, Any]]) -> None:
    """Adds `--size`, `--seed` and an option for each of a size's settings. Call it after all other options."""
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--size", choices=sizes, default="paper", help="the defaults of the options that follow")
    for name, default in sizes["paper"].items():
        kind: dict[str, Any] = {"type": float, "nargs": "+"} if isinstance(default, list) else {"type": type(default)}
        parser.add_argument(f"--{name}", **kind, help="; ".join(f"{size}: {sizes[size][name]}" for size in sizes))
    parser.set_defaults(**sizes[parser.parse_args().size])


def run_study(parser: argparse.ArgumentParser, study: Callable[[argparse.Namespace], str]) -> None:
    """A script's main function. Prints the study's table and writes it to `table.md`."""
    options = parser.parse_args()
    claim_process()
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("eyebundles").setLevel(logging.INFO)
    try:
        table = study(options)
    except InputError as error:
        parser.error(str(error))
    keep_as_earlier([path := options.output / "table.md"])
    path.write_text(table, encoding="utf-8")
    print(table)


def summary_cells(folder: Path) -> dict[str, str]:
    """Each score of an evaluation, with its interval."""
    return {row["score"]: with_interval(row) for row in read_scores(folder / "summary.csv")}


def runs_table(
    names: Sequence[str],
    runs: Mapping[tuple[str, ...], Path],
    scores: Sequence[str],
    compare_runs: Callable[[Path, Path], list[Scores]],
) -> str:
    """A row for each evaluation. An asterisk marks a paired difference from the first whose interval omits 0."""
    reference, lines = next(iter(runs.values())), []
    for labels, folder in runs.items():
        cells = summary_cells(folder)
        differs = {row["score"] for row in compare_runs(reference, folder) if row["low"] * row["high"] > 0}
        lines.append([*labels, *(cells.get(score, "") + " \\*" * (score in differs) for score in scores)])
    return markdown_table([*names, *scores], lines)
