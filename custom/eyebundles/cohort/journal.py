"""Finished rows with their types, in a hidden folder of the output: what resuming and `measure` start from."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from eyebundles.case import Case
from eyebundles.cells import relative, replacing
from eyebundles.cohort.record import digest, file_digest

STATE_FOLDER = ".eyebundles"
JOURNAL = f"{STATE_FOLDER}/journal.jsonl"  # every result so far; a later line replaces an earlier one with its key
FINISHED = f"{STATE_FOLDER}/finished.jsonl"  # the rows of the last run, once it has ended
ORIGIN = f"{STATE_FOLDER}/origin"  # where the folder lay, to find the inputs after it has been moved
# `key`, `stem`, `row`, `doubts`, the `input` digest, and `digests` of the files that a grader may edit.
# In FINISHED also the case's `image`, `listed` and `own_columns`.
Entry = dict[str, Any]
NOT_IN_KEY = ("own_columns", "patient", "stored", "key")  # these are filled in anew on each run


def case_key(case: Case, recipe: str, folder: Path) -> str:
    """Changes with the recipe, with what is listed about the input, and with the size or times of any of its files."""

    def stamped(value: Any) -> Any:
        if not isinstance(value, Path):
            return repr(value)
        with suppress(OSError, ValueError):
            if value.is_file():
                status = value.stat()
                return relative(value, folder), status.st_size, status.st_mtime_ns, status.st_ctime_ns
        return relative(value, folder)

    facts = {name: value for name, value in case.items() if name not in NOT_IN_KEY}
    return digest([recipe, json.dumps(facts, default=stamped, sort_keys=True)])


def input_digest(case: Case) -> str:
    """Of the content that the case was read from, however its files were copied or touched."""
    paths = [*(case["image"] if isinstance(case["image"], list) else [case["image"]]), *case.get("files", ())]
    return digest(
        [_content_digest(path, path.stat().st_ctime_ns, path.stat().st_mtime_ns) for path in paths if path.is_file()]
    )


@lru_cache(4)  # a file can hold many scans
def _content_digest(path: Path, *_times: int) -> str:
    return file_digest(path)


def _line(entry: Entry, folder: Path) -> str:
    def plain(value: Any) -> Any:
        return {"path": relative(value, folder)} if isinstance(value, Path) else value.item()  # else NumPy's

    return json.dumps(entry, default=plain)


def append_entry(folder: Path, entry: Entry) -> None:
    with (folder / JOURNAL).open("a", encoding="ascii") as stream:
        stream.write(f"\n{_line(entry, folder)}")  # starts a line, even after one that a kill cut short


def write_finished(folder: Path, entries: Iterable[Entry]) -> None:
    (folder / ORIGIN).write_bytes(os.fsencode(folder))
    with replacing(folder / FINISHED) as stream:
        stream.writelines(f"{_line(entry, folder)}\n" for entry in entries)


def read_entries(folder: Path, name: str) -> Iterator[Entry]:
    def typed(value: dict[str, Any]) -> Any:
        return Path(os.path.normpath(folder / value["path"])) if list(value) == ["path"] else value

    if (folder / name).exists():
        with (folder / name).open(encoding="ascii", errors="replace") as stream:
            for line in stream:
                with suppress(ValueError):
                    yield json.loads(line, object_hook=typed)
