"""Train the shipped glaucoma recipe without each training set in turn, and score it on that set.

    python scripts/unseen_cameras.py DATA runs/unseen [--epochs 6] [--sets gamma palm]

It prints a table. Repeat the command to continue after an interruption.
"""

import argparse
import logging
from pathlib import Path

from eyebundles.bundle import GLAUCOMA, run_configs, train_or_resume
from eyebundles.errors import InputError
from eyebundles.evaluation.markdown import markdown_table, with_interval
from eyebundles.evaluation.tables import read_scores
from eyebundles.fundus.scores import HEADLINE

SCORES = [*HEADLINE, "cdr_correlation"]


def leave_out(lists: dict[str, float], left_out: str, data: Path, folder: Path, epochs: int) -> list[str]:
    others = {name: share for name, share in lists.items() if name != left_out}
    train_or_resume(GLAUCOMA, folder, dataset_dir=data, lists=others, epochs=epochs, val_interval=epochs)
    places = {"weights": folder / "model.pt", "dataset_dir": data, "output_dir": folder / "scores"}
    run_configs(GLAUCOMA, "train", "evaluate", lists=left_out, **places)
    summary = {row["score"]: with_interval(row) for row in read_scores(folder / "scores/summary.csv")}
    statuses = [row["status"] for row in read_scores(folder / "scores/cases.csv")]
    not_ok = f"{len(statuses) - statuses.count('ok')} of {len(statuses)}"
    return [folder.name, *(summary.get(score, "") for score in SCORES), not_ok]


def main() -> None:
    recipe = run_configs(GLAUCOMA, "train", "reproduce", run=[])
    sets = {Path(name).parent.name: name for name in recipe["lists"]}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--epochs", type=int, default=recipe["epochs"])
    parser.add_argument("--sets", nargs="+", choices=sets, default=list(sets))
    options = parser.parse_args()
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("eyebundles").setLevel(logging.INFO)
    try:
        rows = [
            leave_out(recipe["lists"], sets[name], options.data, options.output / name, options.epochs)
            for name in options.sets
        ]
    except InputError as error:
        parser.error(str(error))
    print(markdown_table(["left out", *SCORES, "not ok"], rows), end="")


if __name__ == "__main__":
    main()
