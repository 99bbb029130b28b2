"""Scores as Markdown tables, which read well in a terminal too."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any


def with_interval(row: Mapping[str, Any], column: str = "value", decimals: int = 3) -> str:
    """A row's value and 95% interval.

    >>> with_interval({"value": "0.5", "low": 0.25, "high": 0.75})
    '0.500 (0.250 to 0.750)'
    """
    value, low, high = (math.nan if row[name] == "" else float(row[name]) for name in (column, "low", "high"))
    return f"{value:.{decimals}f}" + ("" if math.isnan(low) else f" ({low:.{decimals}f} to {high:.{decimals}f})")


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(cells)} |\n" for cells in (header, ["---"] * len(header), *rows))


def comparison_table(rows: Iterable[Mapping[str, Any]]) -> str:
    """The rows of `tables.compare`."""

    def cells(row: Mapping[str, Any]) -> list[str]:
        p = "" if math.isnan(row["wilcoxon_p"]) else f"{row['wilcoxon_p']:.2g}"
        means = (f"{row[run]:.4f}" for run in ("first", "second"))
        return [row["score"], *means, with_interval(row, "difference", 4), p, str(row["n"])]

    return markdown_table(
        ["score", "first", "second", "difference (95% interval)", "Wilcoxon p", "n"], map(cells, rows)
    )
