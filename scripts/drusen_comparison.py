"""The seven models of Asgari et al.'s Table 1 and Fig. 3, at any size.

    python scripts/drusen_comparison.py DATA runs/comparison                  # the paper's size, for a GPU
    python scripts/drusen_comparison.py DATA runs/comparison --size small     # for a CPU

It writes OUT/table.md and box plots. Repeat the command to continue after an interruption. docs/how-to/drusen-paper.md
describes the method.
"""

import argparse
import json
import logging
from itertools import pairwise
from pathlib import Path
from typing import Any

from eyebundles.core.bundle import DRUSEN, run_configs, train_or_resume
from eyebundles.evaluation.figures import draw_boxes
from eyebundles.evaluation.study import add_sizes, run_study, runs_table, study_parser
from eyebundles.evaluation.tables import read_scores
from eyebundles.oct.evaluation import compare_runs
from eyebundles.oct.paper.designs import DESIGNS
from eyebundles.oct.scores import HEADLINE, OVERLAPS
from eyebundles.training.lists import read_lists, split_by_patient

SIZES: dict[str, dict[str, Any]] = {
    "paper": {"width": 32, "columns": 256, "batch_size": 16, "learning_rate": 1e-5, "epochs": 100, "min_epochs": 50},
    "small": {"width": 8, "columns": 64, "batch_size": 4, "learning_rate": 2e-3, "epochs": 24, "min_epochs": 24},
}
MODELS = ["proposed", *(name for name in DESIGNS if name not in ("proposed", "duke"))]
SCORES = [*OVERLAPS, "outer_rpe_error_px", "bm_error_px", "missed_share"]
BONN_BLOCKS = [*range(48, 144, 12), 145]  # one eye gives no interval, so blocks of its test B-scans stand for eyes


def write_lists(data: Path, folder: Path) -> dict[str, Path]:
    """The list to train on, whose `test` part is a fifth of Kermany's training patients, and Bonn's test list."""
    split = split_by_patient(read_lists(data, "oct/kermany-training/index.csv", files=["surfaces"]), 0.2)
    kermany = {
        section: [{name: case[name] for name in ("image", "surfaces", "patient")} for case in split[part]]
        for section, part in {"training": "training", "test": "validation"}.items()
    }
    eye = {"image": data / "oct/bonn/volume.nii.gz", "surfaces": data / "oct/bonn/surfaces.npz"}
    blocks = [eye | {"bscans": f"{first}-{end - 1}", "patient": first} for first, end in pairwise(BONN_BLOCKS)]
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in {"kermany": kermany, "bonn": {"test": blocks}}.items():
        (folder / f"{name}.json").write_text(json.dumps(content, default=str), encoding="utf-8")
    return {name: folder / f"{name}.json" for name in ("kermany", "bonn")}


def compare_models(options: argparse.Namespace) -> str:
    output = options.output
    lists = {"test": options.data} if options.data.is_file() else write_lists(options.data.resolve(), output / "lists")
    places = {name: {"dataset_dir": path.parent, "lists": [path.name]} for name, path in lists.items()}
    for design in MODELS:
        logging.getLogger("eyebundles").info("%s", design)
        settings = {"design": design, **{name: vars(options)[name] for name in (*SIZES["paper"], "seed")}}
        train_or_resume(DRUSEN, output / design, "paper/recipe", **next(iter(places.values())), **settings)
        for name, place in places.items():
            if not (output / design / name / "summary.csv").exists():
                scoring = {"weights": output / design / "best.pt", "output_dir": output / design / name}
                run_configs(DRUSEN, "train", "paper/recipe", "evaluate", **place, **scoring, **settings)
    return "\n".join(report(output, name) for name in lists)


def report(output: Path, test_set: str) -> str:
    eyes = {design: read_scores(output / design / test_set / "eyes.csv") for design in MODELS}
    for score in SCORES:
        boxes = {design: HEADLINE[score].values(rows)[0] for design, rows in eyes.items()}
        draw_boxes(output / f"{test_set}-{score}.png", score, boxes)
    runs: dict[tuple[str, ...], Path] = {(design,): output / design / test_set for design in MODELS}
    return f"### {test_set}\n\n" + runs_table(["design"], runs, SCORES, compare_runs)


if __name__ == "__main__":
    parser = study_parser(f"{__doc__}\nDATA may also be a Decathlon-style list with a training and a test part.")
    add_sizes(parser, SIZES)
    run_study(parser, compare_models)
