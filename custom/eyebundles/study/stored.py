"""What an output folder of any release holds, in today's format. Only this module knows the earlier ones."""

import json
import os
from contextlib import suppress
from dataclasses import fields
from functools import cached_property
from pathlib import Path
from typing import Any

from eyebundles.core.errors import InputError, reading
from eyebundles.core.findings import doubt, failure, note
from eyebundles.study.journal import FINISHED, JOURNAL, ORIGIN, Entry, read_entries, write_entries
from eyebundles.study.record import FORMAT_VERSION, RECORD_NAME, RunRecord
from eyebundles.study.resuming import input_digest, input_files

FORMAT_1 = {name: f".eyebundles/{Path(name).name}" for name in (JOURNAL, FINISHED, ORIGIN)}
CODES = {
    "the disc's position is uncertain": "disc_place_uncertain",
    "the disc's outline is uncertain": "disc_outline_uncertain",
    "no cup found": "no_cup",
    "there seems to be fluid": "fluid",
}


class StoredRun:
    """Reading changes nothing in the folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.is_format_1 = (folder / FORMAT_1[JOURNAL]).exists()  # which `upgrade` removes, so it ran last

    def _name(self, name: str) -> str:
        return FORMAT_1[name] if self.is_format_1 else name

    @property
    def exists(self) -> bool:
        return (self.folder / self._name(JOURNAL)).exists()

    @cached_property
    def record(self) -> RunRecord:
        """Of a finished run."""
        if not (self.folder / self._name(FINISHED)).is_file():
            reason = "is not the output folder of a finished run; run the bundle on its inputs first"
            raise InputError(reason, self.folder)
        with reading(path := self.folder / RECORD_NAME):
            stored: dict[str, Any] = json.loads(path.read_text("utf-8"))
            if stored["format"] > FORMAT_VERSION:
                raise InputError("was written by a later release of eyebundles; upgrade")
            return RunRecord(**{field.name: stored[field.name] for field in fields(RunRecord) if field.name in stored})

    @cached_property
    def origin(self) -> Path:
        path = self.folder / self._name(ORIGIN)
        return Path(os.fsdecode(path.read_bytes())) if path.exists() else self.folder

    @cached_property
    def finished(self) -> list[Entry]:
        return list(map(_migrated, read_entries(self.folder, self._name(FINISHED))))

    @cached_property
    def results(self) -> list[Entry]:
        """Every result that was ever written here, the latest last."""
        entries = list(map(_migrated, read_entries(self.folder, JOURNAL)))
        if self.is_format_1:
            # A list's own columns stay behind, as format 1 copied hidden ones too.
            finished: dict[str, Entry] = {entry["stem"]: entry | {"own_columns": []} for entry in self.finished}
            earlier = read_entries(self.folder, FORMAT_1[JOURNAL])
            entries += [finished.get(entry["stem"]) or _migrated(entry) for entry in earlier]
        latest = {entry["stem"]: number for number, entry in enumerate(entries)}
        return [entries[number] for number in sorted(latest.values())]

    def upgrade(self) -> None:
        """Before a run adds to the journal."""
        if self.is_format_1:
            write_entries(self.folder, JOURNAL, self.results)
            for name in reversed(FORMAT_1.values()):
                (self.folder / name).unlink(missing_ok=True)


def _migrated(entry: Entry) -> Entry:
    entry = _from_format_1(entry) if "key" in entry else entry
    return _from_format_2(entry) if "doubts" in entry else entry


def _from_format_2(entry: Entry) -> Entry:
    """It kept texts without codes. Those get their own on which a correction's status depends."""
    row = dict(entry["row"])
    status, message, texts = row.pop("status"), row.pop("message"), entry["doubts"]
    codes = (next((code for start, code in CODES.items() if text.startswith(start)), "uncoded") for text in texts)
    rest = message.removeprefix("; ".join(dict.fromkeys(texts))).removeprefix("; ")
    remarks = [*map(doubt, codes, texts, strict=True), *[note("uncoded", rest)] * bool(rest)]
    remarks = [failure("uncoded", message)] if status == "failed" else remarks
    kept = {name: value for name, value in entry.items() if name != "doubts"}
    return kept | {"row": row, "remarks": remarks, "before": 0}


def _from_format_1(entry: Entry) -> Entry:
    """Its earliest form kept no doubts and no digest of the input, which is then taken to be as it is now."""
    row = {"source": None} | entry["row"]
    doubts = row["message"].split("; ") if row["status"] == "review" else []
    upgraded: Entry = (
        {"input": None, "doubts": doubts, "files": None} | entry | {"row": row, "stamp": None, "basis": {}}
    )
    if "input" not in entry:
        with suppress(InputError, OSError):
            upgraded["input"] = input_digest(input_files(upgraded))
    del upgraded["key"]
    return upgraded
