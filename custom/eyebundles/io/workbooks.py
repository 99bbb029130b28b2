"""The cells of an Excel workbook as they are shown, and what it hides."""

import datetime
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from openpyxl import load_workbook
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

from eyebundles.core.errors import InputError
from eyebundles.io.headings import Line, find_header
from eyebundles.io.tables import Table

NOT_CALCULATED = "#UNCALCULATED!"
MIN_SHOWN_SIZE = 0.5  # of a column in characters, and of a row in points


def read_workbook(path: Path) -> Table:
    """The first visible sheet that has a header or, if none has, the first that is not empty."""
    with path.open("rb") as stream, warnings.catch_warnings(action="ignore"):  # of what saving would lose
        book = load_workbook(stream, read_only=True, data_only=True)
        sheets = [_Sheet(sheet) for sheet in book.worksheets]
        filled = [sheet for sheet in sheets if next(sheet.lines(), None)]
        visible = [sheet for sheet in filled if not sheet.hidden]
        chosen = next((sheet for sheet in visible if find_header(sheet.lines())), None)
        if chosen is None and any(sheet.hidden and find_header(sheet.lines()) for sheet in filled):
            raise InputError("its list is on a hidden sheet, which is never read; unhide it")
        if not visible:
            return Table([])
        chosen = chosen or visible[0]
        table = chosen.table()
    if others := [f"{sheet.title}{' (hidden)' * sheet.hidden}" for sheet in filled if sheet is not chosen]:
        table.remarks.append(f"only the sheet {chosen.title} is read, and not {', '.join(others)}")
    return table


class _Parser(WorkSheetParser):
    """openpyxl's public readers either drop what is hidden and merged, or make an object for every merged cell."""

    placeholders = False  # the writer cannot calculate, and stores 0 for every formula

    def parse_cell(self, element: Any) -> dict[str, Any]:
        cell: dict[str, Any] = super().parse_cell(element)
        unknown = element.get("t") != "str" if cell["value"] is None else self.placeholders and cell["value"] == 0
        return cell | {"value": NOT_CALCULATED} if unknown and element.find(FORMULA_TAG) is not None else cell


class _Sheet:
    def __init__(self, sheet: Any) -> None:
        self.sheet = sheet
        self.title = sheet.title
        self.hidden = sheet.sheet_state != "visible"

    def lines(self) -> Iterator[Line]:
        """The rows that are not empty. Once all are read, `parser` knows the sheet's layout."""
        sheet, book = self.sheet, self.sheet.parent
        formats = book.epoch, book._date_formats, book._timedelta_formats
        settings = (book._archive.read(name) for name in book._archive.namelist() if name.endswith("/workbook.xml"))
        with sheet._get_source() as source:
            self.parser = _Parser(source, sheet._shared_strings, True, *formats)
            self.parser.placeholders = any(b'fullCalcOnLoad="1"' in part for part in settings)
            for number, row in self.parser.parse():
                filled = (ReadOnlyCell(sheet, **cell) for cell in row if cell["value"] is not None)
                cells = {cell.column - 1: text for cell in filled if (text := _as_shown(cell).strip())}
                if cells:
                    yield Line(number, cells)

    def table(self) -> Table:
        table = Table(list(self.lines()))
        self._fill_merged(table.lines)
        table.hidden = self._hidden_columns({column for line in table.lines for column in line.cells})
        rows = self.parser.row_dimensions
        if hidden := [number for number, _ in table.lines if _is_hidden(rows.get(str(number), {}), "ht")]:
            table.remarks.append(
                f"hidden or filtered rows are read like the others ({len(hidden)}, from line {hidden[0]}); "
                "delete those that you do not want"
            )
        if lacking := [number for number, cells in table.lines if NOT_CALCULATED in cells.values()]:
            table.remarks.append(
                f"formulas without a stored value, from line {lacking[0]}, are read as {NOT_CALCULATED}; "
                "open the workbook in Excel and save it"
            )
        return table

    def _hidden_columns(self, used: set[int]) -> set[int]:
        default_width = getattr(getattr(self.parser, "sheet_format", None), "defaultColWidth", None)
        hidden = set(used) if _is_hidden({"width": default_width}, "width") else set()
        for span in self.parser.column_dimensions.values():
            columns = range(int(span["min"]) - 1, int(span.get("max", span["min"])))
            (hidden.update if _is_hidden(span, "width") else hidden.difference_update)(columns)
        return hidden & used

    def _fill_merged(self, lines: list[Line]) -> None:
        """A cell that is merged downwards holds for each of its rows."""
        merged = self.parser.merged_cells.mergeCell if self.parser.merged_cells else ()
        ends = {(area.min_row, area.min_col - 1): area.max_row for area in merged}
        above: dict[int, tuple[int, str]] = {}
        for number, cells in lines:
            above = {column: (end, text) for column, (end, text) in above.items() if end >= number}
            cells.update({column: text for column, (_, text) in above.items()})
            above |= {column: (ends[number, column], cells[column]) for column in cells if (number, column) in ends}


def _is_hidden(attributes: dict[str, Any], size: str) -> bool:
    too_small = attributes.get(size) is not None and float(attributes[size]) < MIN_SHOWN_SIZE
    return too_small or attributes.get("hidden") in ("1", "true")


def _as_shown(cell: ReadOnlyCell) -> str:
    """Excel stores 007 as 7 with the format 000, and a date as its midnight."""
    value = cell.value
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, int | float) and not isinstance(value, bool) and value == int(value):
        return f"{int(value):0{len(cell.number_format) if re.fullmatch('0+', cell.number_format or '') else 1}d}"
    return str(value)
