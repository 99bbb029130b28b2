"""Values as the cells of a table that people open in a spreadsheet."""

import csv
import io
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def relative(path: Path, folder: Path) -> str:
    if (text := str(path)).startswith(inside := f"{folder}{os.sep}") and ".." not in text:  # far quicker
        return text[len(inside) :].replace(os.sep, "/")
    return Path(os.path.relpath(path, folder) if path.drive == folder.drive else path).as_posix()


def cell(value: object, folder: Path, digits: int = 6) -> str:
    """Paths become relative to `folder`, text never starts a formula, and what is unknown is empty."""
    if isinstance(value, Path):
        text = relative(value, folder)
        return f"./{text}" if text.startswith(FORMULA_STARTS) else text
    if isinstance(value, str):
        is_formula = value.startswith(FORMULA_STARTS) and not re.fullmatch(r"[+-][0-9]+(\.[0-9]+)?", value)
        return f"'{value}" if is_formula else value
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    return f"{value:d}" if isinstance(value, int) else f"{value:.{digits}g}"


def open_table(path: Path, mode: str) -> TextIO:
    return path.open(mode, newline="", encoding="utf-8", errors="backslashreplace")  # type: ignore[return-value]


@contextmanager
def replacing(path: Path) -> Iterator[TextIO]:
    """A text file that is replaced whole or not at all."""
    partial = path.with_name(f".{path.name}")
    with open_table(partial, "w") as stream:
        yield stream
    partial.replace(path)


def csv_line(values: Iterable[object], folder: Path, digits: int = 6) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(cell(value, folder, digits) for value in values)
    return line.getvalue().encode(errors="backslashreplace").decode()


def write_cells(path: Path, rows: Sequence[Mapping[str, object]], digits: int = 6, columns: Sequence[str] = ()) -> None:
    """Write a CSV file with the `columns` and any others that the rows have."""
    columns, folder = list(dict.fromkeys([*columns, *(name for row in rows for name in row)])), path.parent.resolve()
    with replacing(path) as stream:
        stream.write(csv_line(columns, folder))
        stream.writelines(csv_line(map(row.get, columns), folder, digits) for row in rows)
