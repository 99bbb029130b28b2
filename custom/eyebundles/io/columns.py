"""Which of a list's columns are read under which name, and what its user should be told of the others."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from collections.abc import Set as AbstractSet
from contextlib import suppress

from eyebundles.core.errors import InputError
from eyebundles.io.headings import CORRECTED_RANK, FILE_NAME, OUTLINES, SPACINGS, Line, meaning, plain_name, resembled
from eyebundles.io.tables import with_decimal_point

Row = dict[str, str]
SIDES = {
    **dict.fromkeys(("right", "r", "od", "re", "right eye"), "right"),
    **dict.fromkeys(("left", "l", "os", "le", "left eye"), "left"),
    "unknown": None,
}
SIDE_ADVICE = "right or left, R or L, OD or OS"
OTHER_DIAGNOSIS = "other diagnosis"
# Two columns for one of these must agree. Two for a file or a patient need not: one may hold an older name.
FACTS = ("side", "first_bscan", "scan_in_file", "fovea_ascan", "fovea_bscan", *SPACINGS)
SPACING_TOLERANCE = 0.01  # the same spacing in two units is often rounded differently
FORMULA_ERROR = re.compile(r"#N/A|#NV|#[A-Z/]+0?[!?]")


class Columns:
    """Turns `lines` into rows by their `headings`. `remarks` name each column that is not simply read or copied.

    The cells of `hidden` columns are left out, unless we read them. A hidden patient is named after `list_name` and
    the first of their lines.
    """

    def __init__(
        self,
        headings: Mapping[int, str],
        lines: Sequence[Line],
        hidden: AbstractSet[int] = frozenset(),
        list_name: str = "",
    ) -> None:
        self.headings, self.lines = headings, lines
        self.shown = {column: heading for column, heading in headings.items() if column not in hidden}
        self.meanings = {column: known for column, heading in headings.items() if (known := meaning(heading))}
        self.remarks: list[str] = []
        self.read = self._choose()
        read = {column for columns in self.read.values() for column in columns}
        counts = Counter(plain_name(headings[column]) for column in sorted({*self.shown, *read}))
        if repeated := [name for name, count in counts.items() if count > 1 and name]:
            raise InputError(f"has more than one column named {repeated[0]}")
        self.own = {column: plain_name(heading) for column, heading in self.shown.items() if column not in read}
        if "glaucoma" in self.read and "diagnosis" in self.read:
            self.read[OTHER_DIAGNOSIS] = self.read.pop("diagnosis")
        self.patients = self._patients(list_name)
        self._name_near_misses()
        self._name_hidden(read)

    def row(self, line: Line) -> Row:
        """The cells that are not empty, by usual name. Columns that disagree give a text that no reader accepts."""
        row = {name: cell for column, name in self.own.items() if (cell := line.cells.get(column))}
        for name, columns in self.read.items():
            values = {column: value for column in columns if (value := self._value(line, column))}
            first = next(iter(values.values()), "")
            if values and (name not in FACTS or all(_agree(name, first, value) for value in values.values())):
                row[name] = first
            elif values:
                row[name] = ", but ".join(f"{line.cells[column]} under {self.headings[column]}" for column in values)
        return row

    def typed(self, line: Line) -> Row:
        """The cells that are not hidden, by their headings."""
        return {heading: line.cells.get(column, "") for column, heading in self.shown.items()}

    def _value(self, line: Line, column: int) -> str:
        cell, known = line.cells.get(column, ""), self.meanings[column]
        if known.name == "patient":
            return self.patients.get(cell, "")
        if known.name == "side" and known.rank and cell.lower() not in SIDES:
            return ""
        with suppress(ValueError):  # the cell's reader will say that it is no number
            return f"{float(with_decimal_point(cell)) * 1000:.12g}" if known.in_mm else cell
        return cell

    def _filled(self, column: int) -> dict[int, str]:
        return {number: cell for number, cells in self.lines if (cell := cells.get(column))}

    def _choose(self) -> dict[str, list[int]]:
        """The columns that are read for each usual name, the best first. A hidden file or patient may be a name."""

        def preference(column: int) -> tuple[bool, bool, int]:
            name, rank, _ = self.meanings[column]
            return name not in FACTS and column not in self.shown, not self._is_corrected(column), rank

        read: dict[str, list[int]] = defaultdict(list)
        for column in sorted(self.meanings, key=preference):
            name, rank, _ = self.meanings[column]
            if name == "side" and rank and not self._admits_as_side(column, "side" in read):
                continue
            if name in OUTLINES and rank > 1 and not self._holds_files(column):
                if self._filled(column):
                    self.remarks.append(f"{self.headings[column]!r} is not read as the {name}, as it names no file")
            elif name in FACTS or name not in read:
                read[name].append(column)
            elif self._is_corrected(read[name][-1]) and not self._is_corrected(column):
                first, second = self.headings[read[name][0]], self.headings[column]
                self.remarks.append(f"{second!r} is read only where {first!r} is empty")
                read[name].append(column)
            elif not self._filled(column).items() <= self._filled(read[name][0]).items():
                first, second = self.headings[read[name][0]], self.headings[column]
                self.remarks.append(f"{first!r} and {second!r} differ; the {name} is taken from {first!r}")
        return dict(read)

    def _is_corrected(self, column: int) -> bool:
        return self.meanings[column].name in OUTLINES and self.meanings[column].rank == CORRECTED_RANK

    def _holds_files(self, column: int) -> bool:
        return any(map(FILE_NAME.search, self._filled(column).values()))

    def _holds_sides(self, column: int) -> bool:
        cells = self._filled(column).values()
        return 2 * sum(cell.lower() in SIDES for cell in cells) >= max(len(cells), 1)

    def _admits_as_side(self, column: int, has_side: bool) -> bool:
        """A column such as `eye` may hold sides, or something else, such as IDs."""
        heading, holds_sides = self.headings[column], self._holds_sides(column)
        others = [number for number, cell in self._filled(column).items() if cell.lower() not in SIDES]
        if others and holds_sides:
            self.remarks.append(f"{heading!r} gives no side in row {_some(others)}; use {SIDE_ADVICE}")
        elif others and not has_side:
            self.remarks.append(f"{heading!r} is not read as the side; for that, use {SIDE_ADVICE}")
        return holds_sides

    def _patients(self, list_name: str) -> dict[str, str]:
        """Each patient's name in the results, by their cell."""
        if "patient" not in self.read:
            return {}
        (column,) = self.read["patient"]
        cells = self._filled(column)
        if errors := [number for number, cell in cells.items() if FORMULA_ERROR.fullmatch(cell)]:
            self.remarks.append(f"{self.headings[column]!r} holds a formula's error in row {_some(errors)}")
        names: dict[str, str] = {}
        for number in sorted(cells.keys() - errors):
            name = unicodedata.normalize("NFC", cells[number])
            names[cells[number]] = names.setdefault(name, name if column in self.shown else f"{list_name}:{number}")
        return names

    def _name_near_misses(self) -> None:
        settled = {name for name, columns in self.read.items() if columns[0] in self.shown} - {*SPACINGS, *OUTLINES}
        for column, heading in self.shown.items():
            if column not in self.meanings and self._filled(column):
                names = resembled(heading, holds_files=self._holds_files(column))
                if wanted := [name for name in names or ["side"] * self._holds_sides(column) if name not in settled]:
                    self.remarks.append(
                        f"{heading!r} is not understood; to have it read, name it {' or '.join(wanted)}"
                    )

    def _name_hidden(self, read: AbstractSet[int]) -> None:
        hidden = {column: repr(heading) for column, heading in self.headings.items() if column not in self.shown}
        if not hidden:
            return
        remark = f"hidden columns are left out of the results: {', '.join(hidden.values())}"
        if used := [heading for column, heading in hidden.items() if column in read]:
            remark += f"; where a run needs them, it still uses {', '.join(used)}"
        if hidden.keys() & self.read.get("patient", []):
            remark += "; patients are named after their first line, and so are not matched with another list's"
        self.remarks.append(remark)


def _agree(name: str, first: str, second: str) -> bool:
    if name == "side":
        return SIDES.get(first.lower(), first) == SIDES.get(second.lower(), second)
    with suppress(ValueError):
        numbers = (float(with_decimal_point(text)) for text in (first, second))
        return first == second or math.isclose(*numbers, rel_tol=SPACING_TOLERANCE * (name in SPACINGS))
    return first.lower() == second.lower()


def _some(numbers: Sequence[int]) -> str:
    return f"{numbers[0]} and {len(numbers) - 1} more" if numbers[1:] else str(numbers[0])
