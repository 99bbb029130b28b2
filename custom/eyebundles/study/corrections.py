"""The inputs of `measure`: a finished run's rows, and what graders have corrected."""

import filecmp
import logging
import math
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from eyebundles.core.case import Case
from eyebundles.core.correction import Correction
from eyebundles.core.digests import file_digest
from eyebundles.core.errors import InputError, reading
from eyebundles.core.findings import doubt, failure
from eyebundles.core.settings import PathLike
from eyebundles.io.cells import relative
from eyebundles.io.inputs import Inputs, merged_cells
from eyebundles.io.lists import Row, listed_path, listed_side, typed_rows, with_label_as
from eyebundles.io.segmentations import GRID_SUFFIXES
from eyebundles.io.tables import TABLE_SUFFIXES
from eyebundles.study.journal import EDITABLE, Entry, edited_files
from eyebundles.study.matching import RowFinder
from eyebundles.study.resuming import input_digest, input_files
from eyebundles.study.stored import StoredRun

logger = logging.getLogger(__name__)

MASK_SUFFIXES = (".png", ".tif", ".tiff", ".bmp", *GRID_SUFFIXES)
FILE_COLUMNS = ("mask", "disc", "cup", "surfaces")
LIST_COLUMNS = (*FILE_COLUMNS, "label", "side", "first_bscan", "fovea_ascan", "fovea_bscan")
MAX_LOGGED = 20  # run.json has all


@dataclass
class Grading:
    """All that graders gave for one row."""

    files: dict[str, Path] = field(default_factory=dict)
    values: Case = field(default_factory=dict)  # the side, the order of the B-scans, the fovea
    patient: str | None = None  # where the run has none
    cells: Row = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)  # doubts too, unless they only accompany a file that is read


class CorrectedRun(Inputs):
    """A case for each row of the run. One with a `correction` is measured anew; the others stay.

    Corrections are sought among the run's masks and surfaces, and in the files, folders and lists of `corrections`.
    Each that cannot be used is an InputError or stands in the record, and then its row is not `ok`.
    """

    def __init__(
        self,
        run: PathLike | None,
        bundle: str,
        output_dir: PathLike,
        corrections: PathLike | Sequence[PathLike] | None = None,
        read_row: Callable[[Row], Case] = listed_side,
    ) -> None:
        super().__init__(None, (), read_row=read_row)
        if run is None:
            raise InputError("give the output folder of a finished run with --dataset_dir")
        self.run, self.output = (Path(str(folder)).resolve() for folder in (run, output_dir))
        stored = StoredRun(self.run)
        if stored.record.bundle != bundle:
            raise InputError(f"holds results of another bundle, {stored.record.bundle}", run)
        if stored.record.corrects is not None:
            raise InputError(f"was written by measure; give the automatic run, {stored.record.corrects}", run)
        if self.output == self.run:
            raise InputError("holds the automatic results; choose another output folder", run)
        self.entries, results = (
            [_with_inputs_found(e, stored) for e in es] for es in (stored.finished, stored.results)
        )
        if stored.is_format_1 and any(entry["own_columns"] for entry in self.entries):
            logger.warning("%s: its release copied a workbook's hidden columns too; run again to leave them out", run)
        self.finder = RowFinder(self.entries, results)
        self.gradings = [Grading() for _ in self.entries]
        self.unused: dict[str, str] = {}
        self.seen: set[Path] = set()
        roots = corrections if isinstance(corrections, list | tuple) else [corrections] * (corrections is not None)
        self._gather([Path(str(root)).resolve() for root in roots])
        self.record = replace(stored.record, corrects=self.run.name, unused_corrections=self.unused)
        self.cases = list(
            map(_case, self.entries, self.gradings, map(self.finder.results_of, self.entries), strict=True)
        )
        for name, reason in list(self.unused.items())[:MAX_LOGGED]:
            logger.warning("Not used: %s: %s", os.path.normpath(self.output / name), reason)
        corrected = sum("correction" in case for case in self.cases)
        unused = f"; run.json names {len(self.unused)} that cannot be used" * bool(self.unused)
        logger.info("%d of %d rows have a correction%s", corrected, len(self.cases), unused)

    def _gather(self, roots: Sequence[Path]) -> None:
        """Lists come first, as they may name files that lie in the folders."""
        if missing := next((root for root in roots if not root.exists()), None):
            raise InputError("no such file or folder", missing)
        self.lists += [root for root in roots if root.suffix.lower() in TABLE_SUFFIXES]
        for path in self.lists:
            self._take_list(path)
        for root in [*(self.run / name for name in EDITABLE), *roots]:
            for path in self._unseen(root.rglob("[!.]*", recurse_symlinks=True) if root.is_dir() else [root]):
                self._take_file(path, is_given=root in roots, is_named=path == root)
        for path in self._unseen(filter(self.finder.result_named, self.run.glob("[!.]*"))):
            self._take_file(path, is_given=False, is_named=False)
        if (earlier := StoredRun(self.output)).exists:
            written = {content for entry in earlier.results for content in entry["digests"].values()}
            for path in self._unseen(path for name in EDITABLE for path in (self.output / name).glob("[!.]*")):
                if file_digest(path) not in written:
                    result = self.finder.result_named(path)
                    reason = "it was edited in the output of measure; give it with --corrections"
                    self._leave(path, reason, self.finder.of_result(result) if result else [])

    def _unseen(self, paths: Iterable[Path]) -> Iterator[Path]:
        for path in sorted(paths):
            if path.is_file() and path.resolve() not in self.seen:
                self.seen.add(path.resolve())
                yield path

    def _take_file(self, path: Path, *, is_given: bool, is_named: bool) -> None:
        kind, result = _kind(path), self.finder.result_named(path)
        rows = self.finder.of_result(result) if result else []
        if kind is None and not is_named:
            if not self._is_other_output(path):
                reason = f"its format is not read; use {', '.join(MASK_SUFFIXES)} or .npz, and name a list itself"
                self._leave(path, reason, rows, unread=True)
        elif self.finder.is_automatic(file_digest(path), result):
            pass
        elif kind and len(rows) > 1:
            self._leave(path, "its input was renamed, and the run holds several copies of it; list it", rows)
        elif kind and rows:
            self._use(rows, kind, path)
        elif result and kind:
            self._leave(path, "its input has changed, or has left the run", self.finder.namesakes(path))
        elif is_given:
            raise InputError("has the name of no mask or surfaces file of the run; rename it, or list it", path)
        else:
            self._leave(path, "the run has no record of it; list it, or move it away", self.finder.namesakes(path))

    @cached_property
    def outputs(self) -> dict[str, list[Path]]:
        outputs: dict[str, list[Path]] = {}
        for path in self.run.rglob("*"):
            if path.relative_to(self.run).parts[0] not in EDITABLE:
                outputs.setdefault(path.name, []).append(path)
        return outputs

    def _is_other_output(self, path: Path) -> bool:
        """A grader may be handed a copy of the whole run."""
        return any(filecmp.cmp(path, ours, shallow=False) for ours in self.outputs.get(path.name, ()))

    def _take_list(self, path: Path) -> None:
        self.seen.add(path)
        lines = list(typed_rows(path))
        if not any(name.lower() in LIST_COLUMNS for _, row, cells in lines for name in (*row, *cells)):
            raise InputError(f"names no correction; it needs rows, and one of {', '.join(LIST_COLUMNS)}", path)
        for place, row, cells in lines:
            with reading(place):
                row = with_label_as("mask", row)
                rows = self.finder.of_image(listed_path(row, "image", path), row.get("scan_in_file", ""))
                if not rows:
                    raise InputError("the run has no such image or, in a file of several scans, no such scan_in_file")
                files = {column: listed_path(row, column, path).resolve() for column in FILE_COLUMNS if column in row}
                own = {name: cell for name, cell in cells.items() if name.lower() not in FILE_COLUMNS}
                for number in rows:
                    self._take_values(
                        number, row, cells, f"{relative(path, self.output)}{place.removeprefix(str(path))}"
                    )
                    self.gradings[number].cells = merged_cells(self.gradings[number].cells, own)
            for column, file in files.items():
                self.seen.add(file)
                self._use(rows, column if column in ("disc", "cup") else _kind(file) or "mask", file)
            self._leave_other_files(own, path, rows, {listed_path(row, "image", path).resolve(), *files.values()})

    def _leave_other_files(self, cells: Row, path: Path, rows: Sequence[int], read: Collection[Path]) -> None:
        """A column that names masks under another heading."""
        for column in (column for column, cell in cells.items() if _kind(Path(cell))):
            with suppress(InputError, OSError):
                if (file := listed_path(cells, column, path).resolve()) not in read and file.is_file():
                    reason = f"its column, {column}, is not read; call it {' or '.join(FILE_COLUMNS)}"
                    self._leave(file, reason, rows, unread=True)

    def _take_values(self, number: int, row: Row, cells: Row, place: str) -> None:
        """What only places the measures is corrected here. A spacing shapes the outlines, and so needs a new run."""
        values, known = self.read_row(row), self.entries[number]["row"]
        spacings = {name.replace("_um", "_spacing_um"): value for name, value in values.pop("spacing", {}).items()}
        patient = row.get("patient") if row.get("patient") in cells.values() else None  # a hidden one has a stand-in
        self.gradings[number].patient = known.get("patient") or patient
        fixed = spacings | ({"patient": patient} if patient and known.get("patient") else {})
        if differing := [name for name, value in fixed.items() if not _same(value, known.get(name))]:
            self.unused[place] = reason = f"it gives another {differing[0]}; put that in the run's list, and run again"
            self.gradings[number].doubts += [f"{Path(place).name} was not wholly used: {reason}"]
        known = known | {"fovea": (known.get("fovea_ascan"), known.get("fovea_bscan"))}
        for name, value in values.items():
            if value is None or _same(value, known.get(name)):
                continue
            if self.gradings[number].values.setdefault(name, value) != value:
                raise InputError(f"another row gives this image another {name}; keep one")

    def _use(self, rows: Sequence[int], kind: str, path: Path) -> None:
        content = file_digest(path)
        for number in rows:
            entry, grading = self.entries[number], self.gradings[number]
            if content in entry["digests"].values():
                continue
            if entry["image"] is None:
                self._leave(path, "its input was not read", [number])
            elif self.finder.is_of_another(path, content, entry):
                self._leave(path, "it was drawn for another input", [number])
            elif self.finder.has_taken_a_name(entry) and not self.finder.result_named(path):
                self._leave(path, "another input had this name before; name the file after the row's mask", [number])
            elif (other := grading.files.setdefault(kind, path)) != path and file_digest(other) != content:
                raise InputError(f"this and {other} correct the same result; keep one", path)

    def _leave(self, path: Path, reason: str, rows: Sequence[int], *, unread: bool = False) -> None:
        self.unused[relative(path, self.output)] = reason
        for grading in (self.gradings[number] for number in rows):
            (grading.unread if unread else grading.doubts).append(f"{path.name} was not used: {reason}")


def _kind(path: Path) -> str | None:
    name = path.name.lower()
    return "surfaces" if name.endswith(".npz") else "mask" if name.endswith(MASK_SUFFIXES) else None


def _same(given: Any, known: Any) -> bool:
    """Numbers may have been copied from the table, which rounds them."""
    if isinstance(given, tuple):
        return all(map(_same, given, known, strict=True))
    return math.isclose(given, known, rel_tol=1e-4) if isinstance(given, float) and known else given == known


def _with_inputs_found(entry: Entry, stored: StoredRun) -> Entry:
    """The inputs may have moved with the run's folder, or have stayed behind where it was."""

    def found(path: Any) -> Any:
        if not isinstance(path, Path):
            return path and [found(item) for item in path]
        if stored.origin == stored.folder or path.exists():
            return path
        return Path(os.path.normpath(stored.origin / relative(path, stored.folder)))

    row = entry["row"] | {"source": found(entry["row"]["source"])}
    return entry | {"row": row, "image": found(entry.get("image")), "files": found(entry.get("files"))}


def _case(entry: Entry, grading: Grading, results: Sequence[Entry]) -> Case:
    row, unused = entry["row"], grading.doubts + grading.unread * (not grading.files)
    case = {name: row[name] for name in ("source", "patient", "scan_in_file") if row.get(name) is not None}
    case |= {"own_columns": merged_cells(dict(entry["own_columns"]), grading.cells), "image": entry["image"]}
    case |= {"listed": (listed := (entry["listed"] or {}) | grading.values), "files": entry["files"] or ()}
    case |= {"patient": grading.patient} if grading.patient else {}
    if not grading.files and (not grading.values or row["mask"] is None):
        unused += ["its corrected values were not used, as it has no outlines"] * bool(grading.values)
        remarks = [*(doubt("correction_unused", text) for text in unused), *entry["remarks"]]
        return case | {"stored": entry | {"remarks": remarks}}
    if input_digest(input_files(case)) != entry["input"]:
        reason = "the input is missing, or has changed since the run; if it was renamed, run again first"
        case["failure"] = failure("input_changed", reason)
    correction = Correction(
        files=grading.files,
        values=list(grading.values),
        unused=[doubt("correction_unused", text) for text in unused],
        stem=entry["stem"],
        automatic=row | dict.fromkeys(edited_files(entry)),
        findings=entry["remarks"],
        earlier=[result["row"] for result in results],
    )
    return case | listed | {"correction": correction}
