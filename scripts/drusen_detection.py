"""How well a run of the drusen bundle tells scans with a diagnosis of drusen from normal ones."""

import csv
from pathlib import Path

import numpy as np

from eyebundles.evaluation.statistics import auc
from eyebundles.io.lists import table_rows


def detection_scores(index: Path, results: Path) -> dict[str, float]:
    """The drusen load is the mean drusen height over all A-scans, which needs no spacing; a failed scan has none."""
    diagnoses = {(index.parent / row["image"]).resolve(): row["drusen"] == "1" for _, row in table_rows(index)}
    with (results / "results.csv").open(newline="", encoding="utf-8") as stream:
        rows = list(csv.DictReader(stream))
    ill = np.array([diagnoses[(results / row["source"]).resolve()] for row in rows])
    heights = (np.load(results / row["surfaces"])["drusen_height"] if row["surfaces"] else 0.0 for row in rows)
    load = np.array([np.mean(np.nan_to_num(height)) for height in heights])
    return {
        "drusen_load_auc": auc(load, ill),
        "drusen_found_share": float(np.mean(load[ill] > 0)),
        "normal_marked_share": float(np.mean(load[~ill] > 0)),
        **{f"{name}_share": float(np.mean([row["status"] == name for row in rows])) for name in ("review", "failed")},
    }
