"""Reading data lists: CSV, Excel, or JSON in the Medical Segmentation Decathlon's style."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from eyebundles.case import Case
from eyebundles.errors import InputError, reading
from eyebundles.tables import read_lines

Row = dict[str, str]
SECTION = "Section"  # no column has this name, as theirs are lower-case
YES = ("1", "1.0", "yes", "true", "glaucoma", "glaucomatous")
NO = ("0", "0.0", "no", "false", "normal", "non-glaucoma", "healthy")
ANSWERS = dict.fromkeys(YES, 1) | dict.fromkeys(NO, 0)
SIDES = dict.fromkeys(("right", "r", "od", "re"), "right") | dict.fromkeys(("left", "l", "os", "le"), "left")


def _usual_names(names: list[str]) -> list[str]:
    """`patient_id` stands for `patient`, `scan` for `image` and `diagnosis` for `glaucoma`, where those are absent."""
    patient = {} if "patient" in names else dict.fromkeys(("patient_id", "patient id", "patientid"), "patient")
    image = {} if "image" in names else {"scan": "image"}
    other = {"diagnosis": "other diagnosis"} if "glaucoma" in names else {}
    return [(patient | image | other).get(name, name) for name in names]


def typed_rows(path: Path) -> Iterator[tuple[str, Row, Row]]:
    """Each row's place; its cells that are not empty, by usual name; and all its cells, by their names as typed."""
    with reading(path):
        (_, names), *lines = read_lines(path) or [(1, [])]
        header = _usual_names([re.sub(r"[\s()_]+", "_", name.lower()).strip("_").replace("µ", "u") for name in names])
        if "image" not in header:
            raise InputError(f"its first row must name the columns, one of them image; found {header}")
        if repeated := [name for name, count in Counter(header).items() if count > 1 and name]:
            raise InputError(f"has more than one column named {repeated[0]}")
    for number, cells in lines:
        place, cells = f"{path}, line {number}", cells + [""] * (len(header) - len(cells))
        if any(cells[len(header) :]):
            raise InputError("has more cells than the header; quote a name or number that holds a comma", place)
        row = {name: cell for name, cell in zip(header, cells, strict=False) if cell}
        yield place, row, {name: cell for name, cell in zip(names, cells, strict=False) if name}


def table_rows(path: Path) -> Iterator[tuple[str, Row]]:
    """Each row's place, and its cells that are not empty, by lower-case column name."""
    return ((place, row) for place, row, _ in typed_rows(path))


def decathlon_rows(path: Path, sections: Sequence[str], label: str) -> Iterator[tuple[str, Row]]:
    """As `table_rows`, with SECTION added. `label` is the column that an item's label stands for."""
    with reading(path):
        content = json.loads(path.read_text(encoding="utf-8-sig"))
        if not isinstance(content, dict):
            raise InputError('must hold its items under names, as in {"training": [...]}')
        for section in sections:
            for number, item in enumerate(content.get(section) or [], start=1):
                cells = {"image": item} if isinstance(item, str) else item
                named = zip(_usual_names([name.lower() for name in cells]), cells.values(), strict=True)
                row = {name: str(value).strip() for name, value in named if value not in (None, "")}
                yield f"{path}, {section} item {number}", {**with_label_as(label, row), SECTION: section}


def with_label_as(column: str, row: Row) -> Row:
    """The row with its `label` under `column`, or under `diagnosis` if it is one."""
    return {"diagnosis" if row["label"].lower() in ANSWERS else column: row["label"]} | row if "label" in row else row


def listed_path(row: Row, column: str, list_path: Path) -> Path:
    if column not in row:
        raise InputError(f"names no {column}")
    if os.name != "nt" and re.match(r"[A-Za-z]:[\\/]|\\\\", row[column]):
        raise InputError(f"{column} {row[column]} is on a Windows drive; give paths relative to the list")
    return list_path.parent / row[column].replace("\\", "/")


def choice(row: Row, column: str, meanings: Mapping[str, object], advice: str) -> Case:
    """The meaning of a cell, by its column's name; nothing where the cell is empty."""
    if column not in row:
        return {}
    if row[column].lower() not in meanings:
        raise InputError(f"{column} is {row[column]!r}; use {advice}, or leave it empty")
    return {} if (meaning := meanings[row[column].lower()]) is None else {column: meaning}


def listed_side(row: Row) -> Case:
    return choice(row, "side", {**SIDES, "unknown": None}, "right or left, R or L, OD or OS")
