"""The cells of a CSV or Excel file, as the text that their user typed."""

import csv
import datetime
import io
import re
from collections.abc import Iterator
from pathlib import Path

from eyebundles.errors import InputError

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls")
MAX_TABLE_BYTES = 100_000_000
Line = tuple[int, list[str]]  # its number, from 1, and its cells


def read_lines(path: Path) -> list[Line]:
    """The lines that are not empty. Of a workbook, those of its first sheet."""
    if path.suffix.lower() == ".xls":
        raise InputError("the old Excel format is not read; save it as .xlsx")
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise InputError(f"too large for a list; the limit is {MAX_TABLE_BYTES // 10**6} MB")
    lines = _sheet_lines(path) if path.suffix.lower() in (".xlsx", ".xlsm") else _text_lines(path)
    return [(number, stripped) for number, cells in lines if any(stripped := [cell.strip() for cell in cells])]


def _text_lines(path: Path) -> Iterator[Line]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"line {line} is not UTF-8 text; save the list as CSV UTF-8 or as .xlsx") from None
    text = re.sub(r"\Asep=.\n", "\n", text)  # a hint for Excel
    header = text.lstrip().partition("\n")[0]
    delimiter = max(",;\t", key=lambda mark: len(next(csv.reader([header], delimiter=mark), [])))
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            yield reader.line_num, cells if delimiter == "," else [with_decimal_point(cell) for cell in cells]
    except csv.Error as error:
        raise InputError(f"a quotation mark is unmatched at or before line {reader.line_num}") from error


def with_decimal_point(text: str) -> str:
    """
    >>> [with_decimal_point(text) for text in ("-3,87", "007", "Doe, J")]
    ['-3.87', '007', 'Doe, J']
    """
    return text.replace(",", ".") if re.fullmatch(r"\s*[+-]?\d+,\d+\s*", text) else text


def _sheet_lines(path: Path) -> Iterator[Line]:
    from openpyxl import load_workbook  # slow to import

    with path.open("rb") as stream:
        sheet = load_workbook(stream, read_only=True, data_only=True).worksheets[0]
        sheet.reset_dimensions()  # some writers state a wrong extent, which would cut the list short
        for number, cells in enumerate(sheet.iter_rows(), start=1):
            yield number, [_as_shown(cell.value, cell.number_format) for cell in cells]


def _as_shown(value: object, number_format: str | None) -> str:
    """Excel stores 007 as 7 with the format 000, and a date as its midnight."""
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, int | float) and not isinstance(value, bool) and value == int(value):
        return f"{int(value):0{len(number_format or '') if re.fullmatch('0+', number_format or '') else 1}d}"
    return "" if value is None else str(value)
