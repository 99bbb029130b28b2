"""The files of an evaluation: a row for each photograph, a summary with intervals, and curves."""

import math
from pathlib import Path

import numpy as np
from ignite.engine import Engine, Events

from eyebundles.core.case import Case
from eyebundles.core.distributed import rank
from eyebundles.evaluation.figures import draw_bland_altman, draw_precision_recall, draw_roc
from eyebundles.evaluation.folder import keep_earlier_scores
from eyebundles.evaluation.tables import Scores, summarise
from eyebundles.fundus.inference.masks import on_photograph, region_probabilities
from eyebundles.fundus.scores import REGIONS, STATISTICS, case_scores, labelled_regions, predicted_mask
from eyebundles.io.cells import write_cells

PROBABILITY_BINS = 1000
PICTURES = ("roc.png", "precision_recall.png", "bland_altman.png")


def pixel_counts(case: Case) -> dict[str, np.ndarray]:
    """For each labelled region, the pixels outside and inside it, by probability. Pixels not looked at have 0."""
    if predicted_mask(case) is None:
        return {}
    counts, seen = {}, "failure" not in case
    if seen:
        look, frame = case["result"].look, case["input"].frame
        in_photograph, in_square = on_photograph(look.square, frame).overlap(*frame.shape)
        probabilities = dict(zip(("disc", "cup"), region_probabilities(look.logits, look.square, frame), strict=True))
    for name, lowest in labelled_regions(case).items():
        inside, bins = case["label"] >= lowest, np.zeros((2, PROBABILITY_BINS), int)
        if seen:
            index = np.minimum(probabilities[name][in_square] * PROBABILITY_BINS, PROBABILITY_BINS - 1).astype(np.int16)
            index[inside[in_photograph]] += PROBABILITY_BINS
            bins += np.bincount(index.ravel(), minlength=bins.size).reshape(bins.shape)
        bins[:, 0] += np.array([inside.size - np.count_nonzero(inside), np.count_nonzero(inside)]) - bins.sum(1)
        counts[name] = bins
    return counts


class EvaluationWriter:
    """An Ignite handler that writes `cases.csv`, `summary.csv` and each picture that the labels allow."""

    def __init__(self, output_dir: str | Path) -> None:
        self.folder = Path(str(output_dir)).resolve()
        self.rows: list[Scores] = []
        self.counts = {name: np.zeros((2, PROBABILITY_BINS), int) for name in REGIONS}

    def attach(self, engine: Engine) -> None:
        if rank() == 0:
            engine.add_event_handler(Events.STARTED, keep_earlier_scores, self.folder)
            engine.add_event_handler(Events.ITERATION_COMPLETED, self._collect)
            engine.add_event_handler(Events.COMPLETED, self._write)

    def _collect(self, engine: Engine) -> None:
        for case in engine.state.output:  # type: ignore[union-attr]
            self.rows.append({**case_scores(case), "source": case["source"].resolve()})
            for name, bins in pixel_counts(case).items():
                self.counts[name] += bins

    def _write(self) -> None:
        write_cells(self.folder / "cases.csv", self.rows, digits=12)  # rounding would tie ranks
        write_cells(self.folder / "summary.csv", summarise(self.rows, STATISTICS))
        roc, precision_recall, bland_altman = (self.folder / name for name in PICTURES)
        arrays = {
            name: statistic.values(self.rows)
            for name, statistic in STATISTICS.items()
            if not math.isnan(statistic.value(self.rows))
        }
        legends = {"auc": "probability", "cdr_auc": "vertical CDR"}
        if curves := {legend: arrays[name] for name, legend in legends.items() if name in arrays}:
            draw_roc(roc, curves)
        if counts := {name: bins for name, bins in self.counts.items() if bins[1].any()}:
            draw_precision_recall(precision_recall, counts)
        if "cdr_lower_limit" in arrays:
            draw_bland_altman(bland_altman, "vertical CDR", *arrays["cdr_lower_limit"])
