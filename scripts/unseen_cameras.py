"""Train the glaucoma recipe's first stage without each training set in turn, and score it on that set.

    python scripts/unseen_cameras.py DATA runs/unseen [--epochs 6] [--sets gamma palm]

It writes OUT/table.md. Repeat the command to continue after an interruption.
"""

import argparse
from pathlib import Path

from eyebundles.core.bundle import GLAUCOMA, run_configs, train_or_resume
from eyebundles.evaluation.markdown import markdown_table
from eyebundles.evaluation.study import run_study, study_parser, summary_cells
from eyebundles.evaluation.tables import read_scores
from eyebundles.fundus.scores import HEADLINE

SCORES = [*HEADLINE, "cdr_correlation"]


def leave_out(lists: dict[str, float], left_out: str, data: Path, folder: Path, epochs: int) -> list[str]:
    others = {name: share for name, share in lists.items() if name != left_out}
    train_or_resume(GLAUCOMA, folder, dataset_dir=data, lists=others, epochs=epochs, val_interval=epochs)
    places = {"weights": folder / "model.pt", "dataset_dir": data, "output_dir": folder / "scores"}
    run_configs(GLAUCOMA, "train", "evaluate", lists=left_out, **places)
    summary = summary_cells(folder / "scores")
    statuses = [row["status"] for row in read_scores(folder / "scores/cases.csv")]
    not_ok = f"{len(statuses) - statuses.count('ok')} of {len(statuses)}"
    return [folder.name, *(summary.get(score, "") for score in SCORES), not_ok]


def main() -> None:
    recipe = run_configs(GLAUCOMA, "train", "reproduce", run=[])
    sets = {Path(name).parent.name: name for name in recipe["lists"]}
    parser = study_parser(__doc__)
    parser.add_argument("--epochs", type=int, default=recipe["epochs"])
    parser.add_argument("--sets", nargs="+", choices=sets, default=list(sets))

    def table(options: argparse.Namespace) -> str:
        rows = [
            leave_out(recipe["lists"], sets[name], options.data, options.output / name, options.epochs)
            for name in options.sets
        ]
        return markdown_table(["left out", *SCORES, "not ok"], rows)

    run_study(parser, table)


if __name__ == "__main__":
    main()
