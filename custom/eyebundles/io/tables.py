"""The cells of a text file, as its user typed them."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from charset_normalizer import from_bytes

from eyebundles.core.errors import InputError
from eyebundles.io.headings import Line, find_header, header_score

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", *WORKBOOK_SUFFIXES, ".xls")  # of a file that is named, not one that is found
DELIMITERS = ",;\t|"
HEAD_CHARACTERS = 100_000  # below the csv module's limit for a cell, which a wrong delimiter could reach


@dataclass
class Table:
    """The lines that are not empty, the hidden columns, and what the user should know of how they were read."""

    lines: list[Line]
    hidden: set[int] = field(default_factory=set)
    remarks: list[str] = field(default_factory=list)
    delimited: bool = False


def read_text(path: Path) -> tuple[str, list[str]]:
    """A file's text, and a remark if it may be garbled."""
    # Lists are too unlike prose for statistics. With no sample, the first candidate that decodes is taken.
    match = from_bytes(path.read_bytes(), steps=1, chunk_size=0, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if match is None or "\0" in (text := str(match)):
        raise InputError("is not UTF-8, UTF-16 or Windows-1252 text; save it as CSV UTF-8 or as .xlsx")
    if match.encoding != "cp1252":
        return text, []
    letters = " ".join(sorted(letter for letter in set(text) if not letter.isascii()))
    return text, [f"is read as Windows-1252, with the characters {letters}; if you typed others, save it as UTF-8"]


def read_delimited(path: Path) -> Table:
    """The delimiter is the one that gives the best header."""
    text, remarks = read_text(path)
    text = re.sub(r"\Asep=.(?=[\r\n])", "", text)  # a hint for Excel
    head = text[:HEAD_CHARACTERS]
    delimiter = max(DELIMITERS, key=lambda mark: header_score(find_header(_lines(head, mark, strict=False))))
    return Table(list(_lines(text, delimiter, strict=True)), remarks=remarks, delimited=True)


def _lines(text: str, delimiter: str, *, strict: bool) -> Iterator[Line]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True, strict=strict)
    try:
        for typed in reader:
            cells = [(cell if delimiter == "," else with_decimal_point(cell)).strip() for cell in typed]
            if any(cells):
                yield Line(reader.line_num, dict(enumerate(cells)))
    except csv.Error as error:
        raise InputError(f"a quotation mark is unmatched at or before line {reader.line_num}") from error


def with_decimal_point(text: str) -> str:
    """
    >>> [with_decimal_point(text) for text in ("-3,87", "3,87E-03", "007", "Doe, J")]
    ['-3.87', '3.87E-03', '007', 'Doe, J']
    """
    return text.replace(",", ".") if re.fullmatch(r"\s*[+-]?\d+,\d+([eE][+-]\d+)?\s*", text) else text
