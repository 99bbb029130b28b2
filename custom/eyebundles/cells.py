"""Values as the cells of a table that people open in a spreadsheet."""

import csv
import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TextIO

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def cell(value: object, folder: Path, digits: int = 6) -> str:
    """Paths become relative to `folder`, text never starts a formula, and what is unknown is empty."""
    if isinstance(value, Path):
        text = Path(os.path.relpath(value, folder) if value.drive == folder.drive else value).as_posix()
        return f"./{text}" if text.startswith(FORMULA_STARTS) else text
    if isinstance(value, str):
        return f"'{value}" if value.startswith(FORMULA_STARTS) else value
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    return f"{value:d}" if isinstance(value, int) else f"{value:.{digits}g}"


def open_table(path: Path, mode: str) -> TextIO:
    return path.open(mode, newline="", encoding="utf-8", errors="backslashreplace")  # type: ignore[return-value]


def write_cells(path: Path, rows: Sequence[Mapping[str, object]], digits: int = 6, columns: Sequence[str] = ()) -> None:
    """Write a CSV file with the `columns` and any others that the rows have. It is replaced whole or not at all."""
    columns, folder = list(dict.fromkeys([*columns, *(name for row in rows for name in row)])), path.parent.resolve()
    partial = path.with_name(f".{path.name}")
    with open_table(partial, "w") as stream:
        csv.writer(stream).writerows([columns, *([cell(row.get(c), folder, digits) for c in columns] for row in rows)])
    partial.replace(path)
