"""Finished rows with their types, in a folder of the output: what resuming and `measure` start from.

The folder is not hidden, because copies of a run often leave hidden files behind.
"""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from eyebundles.core.digests import file_digest
from eyebundles.core.findings import Finding
from eyebundles.io.cells import relative, replacing
from eyebundles.io.inputs import JOURNAL_FOLDER

JOURNAL = f"{JOURNAL_FOLDER}/journal.jsonl"  # every result so far; a later line replaces an earlier one with its stem
FINISHED = f"{JOURNAL_FOLDER}/finished.jsonl"  # the rows of the last run, once it has ended
ORIGIN = f"{JOURNAL_FOLDER}/origin"  # where the folder lay, to find the inputs after it has been moved
WRITTEN = f"{JOURNAL_FOLDER}/written"  # the digests of the last record and report
# `stem` of its files' names, `row`, `remarks`, `digests` of the files that a grader may edit, the digest of the
# `input`, the `stamp` and `basis` of its Fingerprint, and the number of results that there were `before` its run.
# In FINISHED also `image`, `files`, `listed` and `own_columns`.
Entry = dict[str, Any]
EDITABLE = ("mask", "surfaces")  # the files that a grader corrects


def _line(entry: Entry, folder: Path) -> str:
    def plain(value: Any) -> Any:
        if isinstance(value, Path):
            return {"path": relative(value, folder)}
        return vars(value) if isinstance(value, Finding) else value.item()  # else NumPy's

    return json.dumps(entry, default=plain)


def append_entry(folder: Path, entry: Entry) -> None:
    with (folder / JOURNAL).open("a", encoding="ascii") as stream:
        stream.write(f"\n{_line(entry, folder)}")  # starts a line, even after one that a kill cut short


def write_entries(folder: Path, name: str, entries: Iterable[Entry]) -> None:
    with replacing(folder / name) as stream:
        stream.writelines(f"{_line(entry, folder)}\n" for entry in entries)


def write_finished(folder: Path, entries: Iterable[Entry]) -> None:
    (folder / ORIGIN).write_bytes(os.fsencode(folder))
    write_entries(folder, FINISHED, entries)


def read_entries(folder: Path, name: str) -> Iterator[Entry]:
    def typed(value: dict[str, Any]) -> Any:
        if list(value) == ["path"]:
            return Path(os.path.normpath(folder / value["path"]))
        return Finding(**value) if list(value) == ["code", "level", "text"] else value

    if (folder / name).exists():
        with (folder / name).open(encoding="ascii", errors="replace") as stream:
            for line in stream:
                with suppress(ValueError):
                    yield json.loads(line, object_hook=typed)


def edited_files(entry: Entry) -> dict[str, Path]:
    """Those of a row's EDITABLE files that have changed since they were written."""
    paths = {name: entry["row"][name] for name in entry["digests"]}
    return {name: path for name, path in paths.items() if path.exists() and file_digest(path) != entry["digests"][name]}
