"""Knowing an input again by its content, and deciding whether its stored result still holds."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import takewhile
from pathlib import Path
from typing import Any

from eyebundles.core.case import Case
from eyebundles.core.correction import Correction
from eyebundles.core.digests import digest, file_digest
from eyebundles.core.errors import InputError
from eyebundles.core.findings import status_of
from eyebundles.study.journal import Entry
from eyebundles.study.record import RunRecord, described

Basis = dict[str, Any]  # all that a result depends on but its input's content, by the names that the user is told
NOT_LISTED = ("source", "image", "files", "own_columns", "patient", "number")  # these change no measure by themselves


def run_basis(record: RunRecord, transforms: Sequence[Any], code_sha256: str) -> Basis:
    settings = record.settings | {"inferer": dict(record.settings.get("inferer", {}), precision=None)}
    return {
        "the release": record.bundle_version,
        "the weights": record.weights_sha256[:12],
        "the precision": record.precision,
        "the device": record.device.partition(":")[0],
        "the settings": digest([record.bundle, settings, described(transforms)])[:12],
        "the code": code_sha256[:12],
    }


def input_files(case: Mapping[str, Any]) -> list[Path]:
    image = case.get("image") or []
    return [*(image if isinstance(image, list) else [image]), *(case.get("files") or ())]


def input_digest(paths: Iterable[Path]) -> str | None:
    """Of the files' content, however they were named, copied or touched."""
    digests = [_content_digest(path, *_status(path)) for path in paths if path.is_file()]
    return digest(digests) if digests else None


@lru_cache(4)  # a file can hold many scans
def _content_digest(path: Path, *_status: int) -> str:
    return file_digest(path)


def _status(path: Path) -> tuple[int, ...]:
    with suppress(OSError, ValueError):
        status = path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return ()


@dataclass
class Fingerprint:
    """Of a case, taken before it is read. While the `stamp` is that of an entry, so is the content."""

    files: list[Path]
    stamp: str
    basis: Basis

    @classmethod
    def of(cls, case: Case, basis: Basis) -> Fingerprint:
        def plain(value: object) -> Any:
            if isinstance(value, Correction):
                return value.stem, value.files, value.values, value.unused
            return input_digest([value]) if isinstance(value, Path) else repr(value)

        files, facts = input_files(case), {name: value for name, value in case.items() if name not in NOT_LISTED}
        own = {
            "the file's name": digest([case["source"].name, [path.name for path in files], case.get("scan_in_file")]),
            "what is listed or corrected": digest(json.dumps(facts, default=plain, sort_keys=True)),
        }
        return cls(files, _stamp(files), basis | {name: value[:12] for name, value in own.items()})

    @cached_property
    def content(self) -> str | None:
        with suppress(InputError):  # reading it says why
            return input_digest(self.files)
        return None

    def is_current(self) -> bool:
        return _stamp(self.files) == self.stamp


def _stamp(files: Iterable[Path]) -> str:
    return digest([_status(path) for path in files])[:16]


def earlier_entries(cases: Sequence[Case], results: Sequence[Entry]) -> list[Entry | None]:
    """For each case, the latest result of the same basis and content. An input that has moved takes its own along."""
    sources, contents = {case["source"] for case in cases}, {entry["stamp"]: entry["input"] for entry in results}
    stored: dict[tuple[str, Path | None], dict[str | None, list[Entry]]] = defaultdict(lambda: defaultdict(list))
    for entry in results:
        source = entry["row"]["source"]
        stored[digest(entry["basis"]), source if source in sources else None][entry["input"]].append(entry)

    def take(case: Case) -> Entry | None:
        fingerprint = case["fingerprint"]
        for source in (case["source"], None):
            by_content = stored.get((digest(fingerprint.basis), source))  # without one, the input need not be read
            if by_content and (entries := by_content[contents.get(fingerprint.stamp) or fingerprint.content]):
                nearest = max(reversed(entries), key=lambda entry: _shared_end(entry["row"]["source"], case["source"]))
                entries.remove(nearest)
                return nearest
        return None

    return list(map(take, cases))


def _shared_end(first: Path, second: Path) -> int:
    """Equal inputs of one name, as in a double reading, are told apart by their folders."""
    pairs = zip(reversed(first.parts), reversed(second.parts), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def is_whole(entry: Entry, files: Collection[str], measures: Collection[str]) -> bool:
    """Whether it has all that is wanted now. A failed one has not, and so is tried again."""
    row = entry["row"]
    return {*files, *measures} <= row.keys() and all(row[name].exists() for name in files if row[name])


def reasons_to_compute(cases: Iterable[Case], results: Sequence[Entry]) -> Counter[str]:
    """Why those of the `cases` that have been here before are computed again."""
    latest = {(entry["row"]["source"], entry["row"].get("scan_in_file")): entry for entry in results}
    reasons = Counter[str]()
    for case in cases:
        if entry := latest.get((case["source"], case.get("scan_in_file"))):
            reasons[_reason(case["fingerprint"], entry)] += 1
    return reasons


def _reason(fingerprint: Fingerprint, entry: Entry) -> str:
    if status_of(entry["remarks"]) == "failed":
        return "it failed before"
    if entry["basis"].get("the release") != fingerprint.basis["the release"]:
        return "another release computed it"
    changed = [name for name, value in fingerprint.basis.items() if entry["basis"].get(name) != value]
    for name in ("the precision", "the device"):
        if name in changed:
            return f"{name} was {entry['basis'][name]} and is {fingerprint.basis[name]}"
    if changed:
        return f"{' and '.join(changed)} changed"
    return "a file or column is missing" if fingerprint.content == entry["input"] else "the input changed"
