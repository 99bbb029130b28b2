"""Finding the inputs of a run."""

import csv
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from eyebundles.core.case import Case
from eyebundles.core.errors import InputError
from eyebundles.core.findings import failure
from eyebundles.core.settings import PathLike, check_switch
from eyebundles.io.images import IMAGE_SUFFIXES, format_suffix
from eyebundles.io.lists import Row, listed_path, listed_side, typed_rows
from eyebundles.io.tables import TABLE_SUFFIXES

OUTPUT_MARKER = ".eyebundles-output"  # lies in each folder of masks or pictures that a run wrote
JOURNAL_FOLDER = "eyebundles-journal"  # lies beside those folders, and stays in a copy that drops hidden files
# Eye images get a failed row from a bundle that cannot read them, where other files are only counted as skipped.
EYE_SUFFIXES = (
    *(".dcm", ".dicom", ".e2e", ".fda", ".fds", ".img", ".vol", ".oct", ".mat", ".nrrd", ".nhdr", ".mha", ".mhd"),
    *(".nii", ".nii.gz", ".gif", ".heic", ".avif", ".jp2", ".j2k", ".ppm", ".pgm"),
)


class Contents(NamedTuple):
    """How many scans a file holds, and the other files that belong to it."""

    scans: int = 1
    files: tuple[Path, ...] = ()


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts B2 before B10."""
    parts = re.split(r"(\d+)", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def _output_subfolders(folder: Path) -> set[str]:
    """Those that runs wrote here: each has the name of a column, whose cells name its files."""
    if not (folder / JOURNAL_FOLDER).is_dir():
        return set()
    names = set()
    for journal in (folder / JOURNAL_FOLDER).glob("*.jsonl"):
        with suppress(OSError):
            names |= set(re.findall(r'"(\w+)": \{"path": "\1/', journal.read_text("ascii", "replace")))
    with suppress(OSError, csv.Error), (folder / "results.csv").open(encoding="utf-8-sig", errors="replace") as table:
        for row in csv.DictReader(table, restval=""):
            ours = takewhile(lambda name: name not in ("model_version", None), row)  # the user's own columns follow
            names |= {name for name in ours if row[name].startswith(f"{name}/")}
    return (names - {"source", "image", "patient"}) | {JOURNAL_FOLDER}


class Inputs:
    """The `cases` under files and folders, each once and in natural order, and the number of files `skipped`.

    With `stack`, the images of each folder are one case. Hidden files and earlier runs' outputs are not inputs.
    A list among the `paths` stands for its rows: `image`, any `patient`, what `read_row` takes from them, and all
    their cells as `own_columns`. A file whose `contents` are several scans gives a case for each.
    """

    def __init__(
        self,
        paths: PathLike | Sequence[PathLike] | None,
        suffixes: Sequence[str],
        *,
        stack: bool = False,
        read_row: Callable[[Row], Case] = listed_side,
        contents: Callable[[Path], Contents] | None = None,
    ) -> None:
        self.suffixes = tuple(suffixes)
        self.stack = stack
        self.read_row = read_row
        self.cases: list[Case] = []
        self.lists: list[Path] = []
        self.others: set[Path] = set()
        self._outputs: list[Path] = []
        self._subfolders: dict[Path, set[str]] = {}
        check_switch("stack", stack)
        if paths is None:  # MONAI builds a config to check it, without data
            return
        roots = [str(path) for path in paths] if isinstance(paths, list | tuple) else [str(paths)]
        if not roots or not all(roots):
            raise InputError("the input path is empty")
        found: dict[tuple[Path, int | None], Case] = {}
        contents = cache(contents) if contents else None
        for scan in (scan for root in roots for case in self._search(Path(root)) for scan in _scans(case, contents)):
            _merge(found.setdefault((scan["source"], scan.get("scan_in_file")), scan), scan)
        if not found:
            raise InputError("holds only the outputs of an earlier run", ", ".join(roots))
        parts = {file for case in found.values() for file in case.get("files", ())}
        cases = [case for case in found.values() if case["source"] not in parts]
        self.cases = _stacked(cases) if stack else cases
        self.others -= parts | set(self.lists)

    @property
    def skipped(self) -> int:
        return len(self.others)

    def _search(self, root: Path) -> list[Case]:
        if not root.exists():
            raise InputError("no such file or folder", root)
        if root.is_file() and root.suffix.lower() in TABLE_SUFFIXES:
            return self._listed(root.parent.resolve() / root.name)
        if not root.is_dir():
            return [self._case(root.parent.resolve() / root.name)]
        self._outputs = []
        cases = list(self._walk(root.resolve(), set()))
        if not cases and not self._outputs:  # a shell's `*` may include an earlier output folder
            raise InputError(f"holds no file to analyse ({', '.join(self.suffixes)})", root)
        return cases

    def _listed(self, path: Path) -> list[Case]:
        self.lists.append(path)
        try:
            cases = [case for entry in typed_rows(path) for case in self._listed_cases(path, *entry)]
            return cases or [_failed(path, "has no rows")]
        except InputError as error:
            return [_failed(path, error.reason if error.place == path else str(error))]

    def _listed_cases(self, path: Path, place: str, row: Row, cells: Row) -> list[Case]:
        listed: Case = {"own_columns": cells} | {name: row[name] for name in ("patient", "scan_in_file") if name in row}
        line = f"{path.name}{place.removeprefix(str(path))}"
        try:
            image = listed_path(row, "image", path)
        except InputError as error:
            return [_failed(Path(place), error.reason) | listed]
        try:
            listed |= (read := self.read_row(row)) | {"listed": read}
        except InputError as error:
            listed["failure"] = failure("bad_row", f"{line}: {error.reason}")
        if not os.path.exists(image):  # noqa: PTH110  # Path.exists raises for a name that is too long
            return [_failed(Path(os.path.normpath(image)), f"{line}: no such file") | listed]
        if not image.is_dir():
            return [self._case(image.parent.resolve() / image.name) | listed]
        cases = list(self._walk(image.resolve(), set())) if self.stack else []
        reason = "holds no file to analyse" if self.stack else "is a folder; list files, or OCT stacks with --stack"
        return [case | listed for case in cases or [_failed(image.resolve(), reason)]]

    def _walk(self, folder: Path, visited: set[Path]) -> Iterator[Case]:
        if folder.resolve() in visited:  # a link back to a folder already searched
            return
        visited.add(folder.resolve())
        try:
            names = sorted((entry.name for entry in folder.iterdir()), key=natural_order)
        except OSError as error:
            yield _failed(folder, f"the folder cannot be read: {error.strerror}", "unreadable")
            return
        if OUTPUT_MARKER in names or self._is_output(folder.resolve()):
            self._outputs.append(folder)
            return
        for path in (folder / name for name in names if not name.startswith(".")):
            if path.is_dir():
                yield from self._walk(path, visited)
            elif format_suffix(path) in self.suffixes + EYE_SUFFIXES:
                yield self._case(path)
            else:
                self.others.add(path)

    def _is_output(self, folder: Path) -> bool:
        if folder.parent not in self._subfolders:
            self._subfolders[folder.parent] = _output_subfolders(folder.parent)
        return folder.name in self._subfolders[folder.parent]

    def _case(self, path: Path) -> Case:
        if format_suffix(path) in self.suffixes:
            return {"source": path, "image": path}
        return _failed(path, f"this format is not supported; use {', '.join(self.suffixes)}", "unreadable")


def _failed(source: Path, reason: str, code: str = "bad_row") -> Case:
    return {"source": source, "failure": failure(code, reason)}


def _merge(known: Case, case: Case) -> None:
    """Add what is listed about the same input. Where the user's own cells differ, all are kept."""
    listed = {name: value for name, value in case.items() if name not in ("source", "image", "own_columns", "listed")}
    if differing := [name for name, value in listed.items() if known.setdefault(name, value) != value]:
        known.setdefault("failure", failure("bad_row", f"listed twice, with another {' and '.join(differing)}"))
    if "listed" in case:
        known["listed"] = case["listed"] | known.get("listed", {})
    if "own_columns" in case:
        known["own_columns"] = merged_cells(known.get("own_columns", {}), case["own_columns"])


def merged_cells(known: Row, cells: Row) -> Row:
    """
    >>> merged_cells({"grader": "A", "visit": "1"}, {"grader": "B", "visit": "1", "site": ""})
    {'grader': 'A | B', 'visit': '1', 'site': ''}
    """
    merged = dict.fromkeys([*known, *cells], "") | known
    for name, cell in cells.items():
        if cell and cell != merged[name] and cell not in merged[name].split(" | "):
            merged[name] = " | ".join(filter(None, [merged[name], cell]))
    return merged


def _scans(case: Case, contents: Callable[[Path], Contents] | None) -> list[Case]:
    count, files = Contents()
    if contents is not None and "image" in case:
        with suppress(InputError):  # reading it will say why
            count, files = contents(case["image"])
    case = case | {"files": files} if files else case
    numbers = [str(number) for number in range(1, count + 1)]
    if (listed := case.pop("scan_in_file", None)) not in (None, *numbers):
        return [_failed(case["source"], f"scan_in_file is {listed}, and the file holds {count}") | case]
    return (
        [case] if count == 1 else [case | {"scan_in_file": int(number)} for number in ([listed] if listed else numbers)]
    )


def _stacked(cases: list[Case]) -> list[Case]:
    merged: dict[object, Case] = {}
    for case in sorted(cases, key=lambda case: natural_order(str(case["source"]))):
        path = case["source"]
        if "image" in case and format_suffix(path) in IMAGE_SUFFIXES:
            stack = merged.setdefault(path.parent, {"source": path.parent, "image": []})
            stack["image"].append(path)
            _merge(stack, case)
        else:
            merged[path, case.get("scan_in_file")] = case
    return list(merged.values())
