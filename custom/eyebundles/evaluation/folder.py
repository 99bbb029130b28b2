"""The output folder of an evaluation."""

from pathlib import Path

from eyebundles.io.earlier import keep_as_earlier

# Of both bundles: one that stayed would pass for this evaluation's.
TABLES = ("metrics.csv", "cases.csv", "eyes.csv", "summary.csv")
PICTURES = ("roc.png", "precision_recall.png", "bland_altman.png", "drusen_overlap.png", "surface_error.png")


def keep_earlier_scores(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    keep_as_earlier(folder / name for name in (*TABLES, *PICTURES))
