"""The ablation of Hervella et al.'s Table 2, with their single-task rows, at any size.

    python scripts/ablation.py DATA runs/ablation                  # the paper's size, for a GPU
    python scripts/ablation.py DATA runs/ablation --size small     # for a CPU

It writes OUT/table.md. Repeat the command to continue after an interruption. docs/how-to/glaucoma-paper.md
describes the method.
"""

import argparse
import logging
from pathlib import Path
from typing import Any

import torch

from eyebundles.core.bundle import GLAUCOMA, run_configs, train_or_resume
from eyebundles.core.errors import InputError
from eyebundles.evaluation.markdown import markdown_table
from eyebundles.evaluation.study import add_sizes, run_study, runs_table, study_parser
from eyebundles.fundus.scores import HEADLINE, compare_runs

SIZES: dict[str, dict[str, Any]] = {
    "paper": {
        "width": 64,
        "retina_px": 720,
        "epochs": 1000,
        "learning_rate": 1e-5,
        "patience": 10,
        "tuning_epochs": 1000,
        "grid": [0.01, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.99],
    },
    "small": {
        "width": 8,
        "retina_px": 160,
        "epochs": 16,
        "learning_rate": 8e-4,
        "patience": 3,
        "tuning_epochs": 16,
        "grid": [0.01, 0.1, 0.5],
    },
}
EQUAL_WEIGHTS = 0.5
TEST_SETS = {"refuge": "fundus/refuge-test", "drishti": "fundus/drishti-test"}


class Run:
    """One network under one optimisation: `weight` is the classification loss's, or None for multi-adaptive."""

    def __init__(self, options: argparse.Namespace, design: str, weight: float | None = None) -> None:
        self.options = options
        self.folder = options.output / f"{design}-{'adaptive' if weight is None else weight}"
        self.overlays = ["paper/recipe"]
        self.settings = {"design": design, **{name: vars(options)[name] for name in ("width", "retina_px", "seed")}}
        if weight is not None:
            self.overlays.append("paper/standard")
            self.settings["classification_weight"] = weight

    def _train(self, stage: str, *overlays: str, **settings: Any) -> Path:
        folder = self.folder / stage
        logging.getLogger("eyebundles").info("%s", folder)
        settings |= {"dataset_dir": self.options.data, **self.settings}
        train_or_resume(GLAUCOMA, folder, *self.overlays, *overlays, **settings)
        return folder

    def train(self) -> float:
        """Train on REFUGE, and return the best validation score."""
        options = self.options
        folder = self._train(
            "refuge",
            lists=dict.fromkeys(options.training, 1),
            encoder_weights=options.pretrained,
            epochs=options.epochs,
            learning_rate=options.learning_rate,
            min_learning_rate=options.learning_rate / 10,
            patience=options.patience,
            stop_patience=2 * options.patience,
        )
        if not (folder / "best.pt").exists():
            raise InputError("has no validation score; the held-out photographs need both diagnoses", folder)
        return torch.load(folder / "checkpoint.pt", map_location="cpu")["best"]["best_metric"]

    def test(self) -> None:
        """Fine-tune on DRISHTI-GS, and score each of the two models on its test set."""
        weights = {"refuge": self.folder / "refuge/best.pt", "drishti": self.folder / "drishti/model.pt"}
        tuning = {"epochs": self.options.tuning_epochs, "learning_rate": self.options.learning_rate / 10}
        self._train(
            "drishti", "paper/drishti", lists="fundus/drishti-training/index.csv", weights=weights["refuge"], **tuning
        )
        for name, test_set in TEST_SETS.items():
            if not (self.scores(name) / "summary.csv").exists():
                places = {"dataset_dir": self.options.data / test_set, "output_dir": self.scores(name)}
                run_configs(
                    GLAUCOMA, "train", *self.overlays, "evaluate", weights=weights[name], **places, **self.settings
                )

    def scores(self, test_set: str) -> Path:
        return self.folder / f"{test_set}-test"


def report(rows: dict[tuple[str, str], Run], test_set: str) -> str:
    runs: dict[tuple[str, ...], Path] = {names: run.scores(test_set) for names, run in rows.items()}
    table = runs_table(["optimisation", "network"], runs, list(HEADLINE), compare_runs)
    return f"### {Path(TEST_SETS[test_set]).name}\n\n{table}"


def ablate(options: argparse.Namespace) -> str:
    rows: dict[tuple[str, str], Run] = {}
    weights, validation = sorted({*options.grid, EQUAL_WEIGHTS}), []
    for design in ("proposed", "base"):
        grid = {weight: Run(options, design, weight) for weight in weights}
        adaptive = rows["multi-adaptive", design] = Run(options, design)
        scores = {weight: run.train() for weight, run in grid.items()}
        validation.append([design, *(f"{score:.3f}" for score in (*scores.values(), adaptive.train()))])
        chosen = max(scores, key=scores.__getitem__)
        rows[f"grid search ({chosen})", design], rows["equal weights", design] = grid[chosen], grid[EQUAL_WEIGHTS]
    for design in ("segmentation", "classification"):
        rows["single task", design] = Run(options, design)
        rows["single task", design].train()
    for run in dict.fromkeys(rows.values()):
        run.test()
    search = markdown_table(["network", *map(str, weights), "multi-adaptive"], validation)
    tables = [report(rows, test_set) for test_set in TEST_SETS]
    return "\n".join([*tables, f"### Validation score by classification weight\n\n{search}"])


if __name__ == "__main__":
    parser = study_parser(__doc__)
    parser.add_argument("--training", nargs="+", default=["fundus/refuge-validation/index.csv"], help="lists in DATA")
    parser.add_argument("--pretrained", type=Path, help="the best.pt of angiogram pre-training at this width")
    add_sizes(parser, SIZES)
    run_study(parser, ablate)
