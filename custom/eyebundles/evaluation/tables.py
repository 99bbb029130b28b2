"""Tables of per-case scores: summarising one run, and comparing two."""

import csv
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from eyebundles.core.errors import InputError, reading
from eyebundles.evaluation.statistics import bland_altman, bootstrap_interval, correlation, deviation, icc, wilcoxon_p

Scores = dict[str, Any]  # one case's row; it has `source` and `patient`, and lacks what could not be scored


class Statistic(NamedTuple):
    """A function of some columns, over the rows that have them all."""

    function: Callable[..., float]
    columns: tuple[str, ...]

    @classmethod
    def mean(cls, column: str) -> Statistic:
        return cls(np.mean, (column,))

    def scored(self, rows: Sequence[Scores]) -> list[Scores]:
        return [row for row in rows if all(row.get(column) not in ("", None) for column in self.columns)]

    def arrays(self, rows: Sequence[Scores]) -> list[np.ndarray]:
        return [np.array([float(row[column]) for row in rows]) for column in self.columns]

    def values(self, rows: Sequence[Scores]) -> list[np.ndarray]:
        return self.arrays(self.scored(rows))

    def value(self, rows: Sequence[Scores]) -> float:
        return float(self.function(*self.values(rows))) if self.scored(rows) else math.nan


def agreement(name: str, columns: tuple[str, str]) -> dict[str, Statistic]:
    """Bland-Altman's bias and limits, the ICC and the correlation of a measured and a reference column."""
    functions: dict[str, Callable[..., float]] = {
        "bias": lambda *arrays: bland_altman(*arrays)[0],
        "lower_limit": lambda *arrays: bland_altman(*arrays)[1],
        "upper_limit": lambda *arrays: bland_altman(*arrays)[2],
        "icc": icc,
        "correlation": correlation,
    }
    return {f"{name}_{score}": Statistic(function, columns) for score, function in functions.items()}


def summarise(rows: Sequence[Scores], statistics: Mapping[str, Statistic]) -> list[Scores]:
    """Each statistic that the rows allow, with its 95% interval and, for a mean, the standard deviation."""
    summary = []
    for name, statistic in statistics.items():
        if not math.isnan(value := statistic.value(rows)):
            scored = statistic.scored(rows)
            arrays = statistic.arrays(scored)
            low, high = bootstrap_interval(statistic.function, arrays, [row["patient"] for row in scored])
            spread = deviation(arrays[0]) if statistic.function is np.mean else math.nan
            summary.append({"score": name, "value": value, "sd": spread, "low": low, "high": high, "n": len(scored)})
    return summary


def require_same_cases(first: Sequence[Scores], second: Sequence[Scores]) -> tuple[list[Scores], list[Scores]]:
    """Both runs' rows in one order."""

    def identity(row: Scores) -> tuple[str, ...]:
        return tuple(str(row.get(name, "")) for name in ("source", "bscans", "patient", "side"))

    if sorted(map(identity, first)) != sorted(map(identity, second)):
        raise InputError("the two runs were not scored on the same images and patients")
    return sorted(first, key=identity), sorted(second, key=identity)


def compare(first: Sequence[Scores], second: Sequence[Scores], statistics: Mapping[str, Statistic]) -> list[Scores]:
    """Second minus first, row by row, with a paired 95% interval and, for a mean, Wilcoxon's p."""
    return [
        {"score": name, **_difference(statistic, first, second)}
        for name, statistic in statistics.items()
        if not math.isnan(statistic.value(first) + statistic.value(second))
        and any(len(statistic.scored(pair)) == 2 for pair in zip(first, second, strict=True))
    ]


def _difference(statistic: Statistic, first: Sequence[Scores], second: Sequence[Scores]) -> Scores:
    pairs = [pair for pair in zip(first, second, strict=True) if len(statistic.scored(pair)) == 2]
    before, after = (statistic.arrays([pair[index] for pair in pairs]) for index in (0, 1))
    patients = [row["patient"] for row, _ in pairs]

    def gain(*arrays: np.ndarray) -> float:
        return float(statistic.function(*arrays[len(before) :]) - statistic.function(*arrays[: len(before)]))

    low, high = bootstrap_interval(gain, before + after, patients)
    return {
        "first": float(statistic.function(*before)),
        "second": float(statistic.function(*after)),
        "difference": gain(*before, *after),
        "low": low,
        "high": high,
        "wilcoxon_p": wilcoxon_p(after[0] - before[0], patients) if statistic.function is np.mean else math.nan,
        "n": len(pairs),
    }


def read_scores(path: Path) -> list[Scores]:
    with reading(path), path.open(newline="", encoding="utf-8-sig") as stream:
        return list(csv.DictReader(stream))


def read_cases(folder: str | Path) -> list[Scores]:
    """An evaluation's `cases.csv`, with absolute paths."""
    return [row | {"source": Path(folder, row["source"]).resolve()} for row in read_scores(Path(folder, "cases.csv"))]
