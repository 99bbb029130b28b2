"""Reading data lists: CSV, Excel, or JSON in the Medical Segmentation Decathlon's style."""

import json
import logging
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from eyebundles.core.case import Case
from eyebundles.core.errors import InputError, reading
from eyebundles.io.columns import SIDE_ADVICE, SIDES, Columns, Row
from eyebundles.io.headings import Line, find_header, plain_name
from eyebundles.io.tables import WORKBOOK_SUFFIXES, Table, read_delimited, read_text

logger = logging.getLogger(__name__)

MAX_TABLE_BYTES = 100_000_000
SECTION = "Section"  # no column has this name, as theirs are lower-case
USUAL_SECTIONS = ("training", "validation", "test")
YES = ("1", "1.0", "yes", "true", "glaucoma", "glaucomatous")
NO = ("0", "0.0", "no", "false", "normal", "non-glaucoma", "healthy")
ANSWERS = dict.fromkeys(YES, 1) | dict.fromkeys(NO, 0)
AROUND_COPIED_PATHS = "\"'“”\N{LEFT-TO-RIGHT EMBEDDING}\N{POP DIRECTIONAL FORMATTING}"


def typed_rows(path: Path) -> Iterator[tuple[str, Row, Row]]:
    """Each row's place; its cells that are not empty, by usual name; and its visible cells, by their names as typed."""
    with reading(path):
        table = _read_table(path)
        headings, lines = _split_at_header(table)
        columns = Columns(headings, lines, table.hidden, f"{path.resolve().parent.name}/{path.name}")
    warn(path, table.remarks + columns.remarks)
    for line in lines:
        yield f"{path}, line {line.number}", columns.row(line), columns.typed(line)


def table_rows(path: Path) -> Iterator[tuple[str, Row]]:
    """Each row's place, and its cells that are not empty, by lower-case column name."""
    return ((place, row) for place, row, _ in typed_rows(path))


def warn(path: Path, remarks: Iterable[str]) -> None:
    for remark in remarks:
        logger.warning("%s: %s", path, remark)


def _read_table(path: Path) -> Table:
    if path.suffix.lower() == ".xls":
        raise InputError("the old Excel format is not read; save it as .xlsx")
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise InputError(f"too large for a list; the limit is {MAX_TABLE_BYTES // 10**6} MB")
    if path.suffix.lower() not in WORKBOOK_SUFFIXES:
        return read_delimited(path)
    from eyebundles.io.workbooks import read_workbook  # slow to import

    return read_workbook(path)


def _split_at_header(table: Table) -> tuple[dict[int, str], list[Line]]:
    """The headings, and the lines of data under them. What is left over joins the table's remarks."""
    if (header := find_header(table.lines)) is None:
        found = [cell for line in table.lines[:1] for column, cell in line.cells.items() if column not in table.hidden]
        raise InputError(f"a row must name the columns, one of them image; the first holds {found}")
    headings = {column: heading for column, heading in sorted(header.cells.items()) if heading}
    if start := table.lines.index(header):
        table.remarks.append(f"the header is in line {header.number}, and what stands above it is not read")
    names = _plain_names(header)
    lines = [line for line in table.lines[start + 1 :] if not _repeats_header(line, names)]
    unnamed: set[int] = set()
    for number, cells in lines:
        unnamed |= {column for column, cell in cells.items() if cell and column not in headings}
        if table.delimited and not unnamed <= header.cells.keys():
            raise InputError(
                f"line {number}: has more cells than the header; quote a name or number that holds a comma"
            )
    if unnamed:
        numbers = ", ".join(str(column + 1) for column in sorted(unnamed))
        table.remarks.append(f"columns without a heading are left out: number {numbers}")
    return headings, lines


def _plain_names(line: Line) -> dict[int, str]:
    return {column: plain_name(cell) for column, cell in line.cells.items() if cell}


def _repeats_header(line: Line, header: dict[int, str]) -> bool:
    """Lists that were joined repeat their header, and cannot be read if it changes."""
    names = _plain_names(line)
    if names != header and len({*names.values()} & {*header.values()}) > len(names) / 2 and find_header([line]):
        raise InputError(f"line {line.number} is a second header, unlike the first; give one header for all rows")
    return names == header


def decathlon_rows(path: Path, sections: Sequence[str], label: str) -> list[tuple[str, Row]]:
    """As `table_rows`, with SECTION added. `label` is the column that an item's label stands for."""
    with reading(path):
        text, remarks = read_text(path)
        content = json.loads(text, object_pairs_hook=lambda pairs: _json_object(pairs, remarks))
        if not isinstance(content, dict):
            raise InputError('must hold its items under names, as in {"training": [...]}')
        known = [*map(plain_name, sections), *USUAL_SECTIONS]
        if others := [name for name, part in content.items() if isinstance(part, list) and name not in known]:
            remarks.append(f"parts other than {', '.join(USUAL_SECTIONS)} are not read: {', '.join(others)}")
        items = [
            (section, number, {"image": item} if isinstance(item, str) else item)
            for section in sections
            for number, item in enumerate(content.get(plain_name(section)) or [], start=1)
        ]
        alike: dict[tuple[str, ...], list[Line]] = defaultdict(list)  # items with the same names make a table
        for index, (*_, item) in enumerate(items):
            cells = ("" if value is None else str(value).strip() for value in item.values())
            alike[tuple(item)].append(Line(index + 1, dict(enumerate(cells))))
        rows: dict[int, Row] = {}
        for names, lines in alike.items():
            columns = Columns(dict(enumerate(names)), lines)
            rows |= {line.number: with_label_as(label, columns.row(line)) for line in lines}
            remarks += columns.remarks
    warn(path, dict.fromkeys(remarks))
    return [
        (f"{path}, {section} item {number}", rows[index + 1] | {SECTION: section})
        for index, (section, number, _) in enumerate(items)
    ]


def _json_object(pairs: list[tuple[str, Any]], remarks: list[str]) -> dict[str, Any]:
    named = {plain_name(name): value for name, value in pairs}
    lost = (name for name, value in pairs if named[plain_name(name)] is not value and named[plain_name(name)] != value)
    remarks += [f"{name!r} is given twice in one place, and the last is read" for name in lost]
    return named


def with_label_as(column: str, row: Row) -> Row:
    """The row with its `label` under `column`, or under `diagnosis` if it is one."""
    return {"diagnosis" if row["label"].lower() in ANSWERS else column: row["label"]} | row if "label" in row else row


def listed_path(row: Row, column: str, list_path: Path) -> Path:
    """The file as typed or, if there is none, without quotes and with its accents encoded as on the disk."""
    if column not in row:
        raise InputError(f"names no {column}")
    bare = row[column].strip(AROUND_COPIED_PATHS)
    if os.name != "nt" and re.match(r"[A-Za-z]:[\\/]|\\\\", bare):
        raise InputError(f"{column} {bare} is on a Windows drive; give paths relative to the list")
    if (typed := list_path.parent / row[column].replace("\\", "/")).exists():
        return typed
    path = list_path.parent
    for part in Path(bare.replace("\\", "/")).parts:
        forms = (path / form for form in (part, unicodedata.normalize("NFC", part), unicodedata.normalize("NFD", part)))
        path = next(filter(Path.exists, forms), path / part)
    return path


def choice(row: Row, column: str, meanings: Mapping[str, object], advice: str) -> Case:
    """The meaning of a cell, by its column's name; nothing where the cell is empty."""
    if column not in row:
        return {}
    word = row[column].lower()
    with suppress(ValueError):
        word = f"{float(word):g}"  # a spreadsheet may show 1 as 1.00
    if word not in meanings:
        raise InputError(f"{column} is {row[column]!r}; use {advice}, or leave it empty")
    return {} if (meaning := meanings[word]) is None else {column: meaning}


def listed_side(row: Row) -> Case:
    return choice(row, "side", SIDES, SIDE_ADVICE)
