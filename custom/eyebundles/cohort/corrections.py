"""The inputs of `measure`: a finished run's rows, and the files that graders have corrected."""

import json
import logging
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from itertools import chain
from pathlib import Path
from typing import Any

from monai.inferers import Inferer

from eyebundles.case import Case
from eyebundles.cells import relative
from eyebundles.cohort.inputs import Inputs
from eyebundles.cohort.journal import FINISHED, JOURNAL, ORIGIN, Entry, input_digest, read_entries
from eyebundles.cohort.record import RECORD_NAME, RunRecord, file_digest
from eyebundles.cohort.results import EDITABLE, edited_files
from eyebundles.errors import InputError, reading
from eyebundles.lists import listed_path, table_rows
from eyebundles.settings import PathLike
from eyebundles.tables import TABLE_SUFFIXES

logger = logging.getLogger(__name__)

CORRECTION_SUFFIXES = {"mask": (".png", ".tif", ".tiff", ".bmp", ".nii", ".nii.gz"), "surfaces": (".npz",)}


def finished_record(run: Path) -> RunRecord:
    if not (run / FINISHED).is_file():
        raise InputError("is not the output folder of a finished run; run the bundle on its inputs first", run)
    with reading(run / RECORD_NAME):
        stored = json.loads((run / RECORD_NAME).read_text("utf-8"))
        return RunRecord(*(stored[field.name] for field in fields(RunRecord)))


class CorrectedRun(Inputs):
    """A case for each row of the run. One with `corrections` is measured anew, and the others stay as they are.

    A correction is a mask or surfaces file of the run that has changed, or a file under `corrections` that has such a
    file's name, or one that a list there names beside its `image`.
    """

    def __init__(
        self,
        run: PathLike | None,
        bundle: str,
        output_dir: PathLike,
        corrections: PathLike | Sequence[PathLike] | None = None,
    ) -> None:
        super().__init__(None, ())
        if run is None:
            raise InputError("give the output folder of a finished run with --dataset_dir")
        self.run = Path(str(run)).resolve()
        self.record = finished_record(self.run)
        if self.record.bundle != bundle:
            raise InputError(f"holds results of another bundle, {self.record.bundle}", run)
        if self.record.corrects is not None:
            raise InputError(f"was written by measure; give the automatic run, {self.record.corrects}", run)
        if Path(str(output_dir)).resolve() == self.run:
            raise InputError("holds the automatic results; choose another output folder", run)
        self.record = replace(self.record, corrects=self.run.name)
        self.entries = list(read_entries(self.run, FINISHED))
        rows = {_identity(entry): index for index, entry in enumerate(self.entries)}
        # A result that was computed again has new files, and the grader may have worked on the earlier ones.
        self.versions = {
            entry["stem"]: (rows[_identity(entry)], entry)
            for entry in read_entries(self.run, JOURNAL)
            if _identity(entry) in rows
        }
        origin = Path(os.fsdecode((self.run / ORIGIN).read_bytes()))
        self.entries = [self._with_inputs_found(entry, origin) for entry in self.entries]
        automatic = {
            (index, content) for index, entry in self.versions.values() for content in entry["digests"].values()
        }
        edited = [(index, *file) for index, entry in self.versions.values() for file in edited_files(entry).items()]
        roots = corrections if isinstance(corrections, list | tuple) else [corrections] * (corrections is not None)
        given: list[dict[str, Path]] = [{} for _ in self.entries]
        for index, kind, path in chain(edited, *(self._given(Path(str(root)).resolve()) for root in roots)):
            if (index, content := file_digest(path)) in automatic:
                continue
            if file_digest(given[index].setdefault(kind, path)) != content:
                raise InputError(f"this and {given[index][kind]} correct the same result; keep one", path)
        logger.info("%d of %d rows have a correction", sum(map(bool, given)), len(given))
        self.cases = list(map(_case, self.entries, given, strict=True))

    def _with_inputs_found(self, entry: Entry, origin: Path) -> Entry:
        """The inputs may have moved with the run's folder, or have stayed behind where it was, at `origin`."""

        def found(path: Any) -> Any:
            if not isinstance(path, Path):
                return path and [found(item) for item in path]
            return path if path.exists() else Path(os.path.normpath(origin / relative(path, self.run)))

        row = entry["row"] | {"source": found(entry["row"]["source"])}
        return entry | {"row": row, "image": found(entry["image"]), "files": found(entry["files"])}

    def _given(self, root: Path) -> Iterator[tuple[int, str, Path]]:
        if not root.exists():
            raise InputError("no such file or folder", root)
        if root.suffix.lower() in TABLE_SUFFIXES:
            self.lists.append(root)
            yield from self._in_list(root)
            return
        for path in sorted(root.rglob("[!.]*")) if root.is_dir() else [root]:
            kinds = [
                (kind, end)
                for kind, ends in CORRECTION_SUFFIXES.items()
                for end in ends
                if path.name.lower().endswith(end)
            ]
            if kinds and (stem := path.name[: -len(kinds[0][1])]) in self.versions:
                yield self.versions[stem][0], kinds[0][0], path
            elif kinds or path == root:
                raise InputError("has the name of no mask or surfaces file of the run; rename it, or list it", path)
            elif path.is_file():
                self.others.add(path)

    def _in_list(self, path: Path) -> Iterator[tuple[int, str, Path]]:
        scans: dict[Path, dict[str, int]] = defaultdict(dict)
        for index, entry in enumerate(self.entries):
            scans[entry["row"]["source"].resolve()][str(entry["row"].get("scan_in_file") or "")] = index
        for place, row in table_rows(path):
            with reading(place):
                found = scans[listed_path(row, "image", path).resolve()].get(row.get("scan_in_file", ""))
                if found is None:
                    raise InputError("the run has no such image or, in a file of several scans, no such scan_in_file")
                named = [(found, kind, listed_path(row, kind, path)) for kind in EDITABLE if kind in row]
            yield from named


def _identity(entry: Entry) -> tuple[Any, ...]:
    return entry["row"]["source"], entry["row"].get("scan_in_file"), entry["input"]


def _case(entry: Entry, corrections: dict[str, Path]) -> Case:
    row = entry["row"]
    case = {name: row[name] for name in ("source", "patient", "scan_in_file") if row.get(name) is not None}
    case |= {"own_columns": dict(entry["own_columns"]), "image": entry["image"], "listed": entry["listed"] or {}}
    case["files"] = entry["files"] or ()
    if not corrections or entry["image"] is None:
        return case | {"stored": entry}
    if input_digest(case) != entry["input"]:
        case["failure"] = "the input is missing, or has changed since the run"
    return case | {"corrections": corrections, "automatic": entry}


class NoInferer(Inferer):
    """Corrected outlines need no network."""

    def __call__(self, inputs: Sequence[Any], network: Any) -> list[None]:  # type: ignore[override]
        return [None] * len(inputs)
