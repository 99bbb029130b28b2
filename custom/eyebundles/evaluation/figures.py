"""Pictures of an evaluation. Matplotlib is in the `train` extra."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from eyebundles.evaluation.statistics import auc, bland_altman, roc_curve


@contextmanager
def _axes(path: Path, **labels: Any) -> Iterator[Any]:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5, 5), dpi=130, layout="constrained")
    axes = figure.add_subplot(**labels)
    axes.grid(alpha=0.3)
    yield axes
    if axes.get_legend_handles_labels()[0]:
        axes.legend()
    figure.savefig(path)


def draw_roc(path: Path, curves: Mapping[str, list[np.ndarray]]) -> None:
    """`curves` holds the scores and the diagnoses under each name."""
    with _axes(path, xlabel="1 - specificity", ylabel="sensitivity") as axes:
        axes.plot([0, 1], [0, 1], ":", color="grey")
        for name, arrays in curves.items():
            axes.plot(*roc_curve(*arrays), label=f"{name}, AUC {auc(*arrays):.3f}")


def precision_recall(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From the counts of negatives and positives in bins of rising probability, strictest threshold first.

    Counts, unlike the scores that scikit-learn sorts, take no more memory for a billion pixels than for a thousand.
    """
    false, true = counts[:, ::-1].cumsum(1)
    reached = false + true > 0
    return true[reached] / (true + false)[reached], true[reached] / true[-1]


def draw_precision_recall(path: Path, counts: Mapping[str, np.ndarray]) -> None:
    with _axes(path, xlabel="recall of pixels", ylabel="precision of pixels", xlim=(0, 1.01), ylim=(0, 1.01)) as axes:
        for name, bins in counts.items():
            precision, recall = precision_recall(bins)
            average = np.sum(precision * np.diff(recall, prepend=0))
            axes.plot(
                np.r_[0, recall], np.r_[precision[0], precision], label=f"{name}, average precision {average:.3f}"
            )


def draw_boxes(path: Path, quantity: str, boxes: Mapping[str, np.ndarray]) -> None:
    """A box plot of each group that has values; no picture if none has."""
    if boxes := {name: values for name, values in boxes.items() if len(values)}:
        with _axes(path, ylabel=quantity) as axes:
            axes.boxplot(list(boxes.values()))
            axes.set_xticklabels([f"{name} ({len(values)})" for name, values in boxes.items()], rotation=30, ha="right")


def draw_bland_altman(path: Path, name: str, measured: np.ndarray, reference: np.ndarray) -> None:
    with _axes(path, xlabel=f"mean of measured and reference {name}", ylabel="measured - reference") as axes:
        axes.scatter((measured + reference) / 2, measured - reference, s=10, alpha=0.6)
        bias, lower, upper = bland_altman(measured, reference)
        axes.axhline(bias, color="black", label=f"bias {bias:.3f}")
        axes.axhline(lower, color="black", linestyle="--", label=f"95% limits {lower:.3f} to {upper:.3f}")
        axes.axhline(upper, color="black", linestyle="--")
