"""Which rows of a finished run a grader's file or listed image belongs to. An input is known by its content."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from eyebundles.core.errors import InputError
from eyebundles.study.journal import Entry
from eyebundles.study.resuming import input_digest

HASH = re.compile(r"(?<![0-9a-f])[0-9a-f]{12}(?![0-9a-f])")  # in a file's name; editors add their own text around it
Scan = tuple[object, str]  # a path or a content's digest, and the number in a file of several scans


class RowFinder:
    """Rows are numbered as in `rows`. `results` are all that the run ever wrote, some for inputs since renamed."""

    def __init__(self, rows: Sequence[Entry], results: Sequence[Entry]) -> None:
        self.rows = rows
        self.by_hash = {HASH.findall(entry["stem"])[-1]: entry for entry in [*results, *rows]}
        self.drawn_for: dict[str, set[Scan]] = defaultdict(set)  # by the digest of an automatic file
        self.history: dict[Scan, list[Entry]] = defaultdict(list)
        self.contents: dict[Path, list[str]] = defaultdict(list)  # all that a path has held
        for entry in results:
            self.history[scan := _scan(entry["input"], entry)].append(entry)
            for content in entry["digests"].values():
                self.drawn_for[content].add(scan)
            if entry["row"]["source"] and entry["input"]:
                self.contents[entry["row"]["source"].resolve()].append(entry["input"])
        self.by_source: dict[Scan, list[int]] = defaultdict(list)
        self.by_content: dict[Scan, list[int]] = defaultdict(list)
        self.by_name: dict[str, list[int]] = defaultdict(list)
        for number, entry in enumerate(rows):
            self.by_source[_scan(entry["row"]["source"].resolve(), entry)].append(number)
            self.by_name[entry["row"]["source"].name[:40]].append(number)
            if entry["input"]:
                self.by_content[_scan(entry["input"], entry)].append(number)

    def result_named(self, file: Path) -> Entry | None:
        return next(filter(None, map(self.by_hash.get, reversed(HASH.findall(file.name.lower())))), None)

    def of_result(self, result: Entry) -> list[int]:
        """The row of the same input. Once that is renamed, each of its content whose name is new since then."""

        def is_new(row: Entry) -> bool:
            own = (entry for entry in self.results_of(row) if entry["row"]["source"] == row["row"]["source"])
            return all(entry["before"] > result["before"] for entry in own)

        same = self.by_content.get(_scan(result["input"], result), [])
        by_stem = [number for number in same if self.rows[number]["stem"] == result["stem"]]
        by_name = [number for number in same if self.rows[number]["row"]["source"] == result["row"]["source"]]
        return by_stem or by_name or [number for number in same if len(same) == 1 or is_new(self.rows[number])]

    def results_of(self, row: Entry) -> list[Entry]:
        return self.history[_scan(row["input"], row)]

    def is_automatic(self, content: str, entry: Entry | None) -> bool:
        """Whether a file of this digest is one that was drawn for that entry's input or, without one, for any."""
        scans = self.drawn_for[content]
        return bool(scans) if entry is None else _scan(entry["input"], entry) in scans

    def is_of_another(self, file: Path, content: str, row: Entry) -> bool:
        """By its bytes, or by the hash in its name."""
        named = self.result_named(file)
        is_named_otherwise = named is not None and _scan(named["input"], named) != _scan(row["input"], row)
        return is_named_otherwise or (self.is_automatic(content, None) and not self.is_automatic(content, row))

    def has_taken_a_name(self, row: Entry) -> bool:
        """Whether its path has held another input that is still in the run, as after a swap."""
        others = set(self.contents[row["row"]["source"].resolve()]) - {row["input"]}
        return any(_scan(content, row) in self.by_content for content in others)

    def namesakes(self, file: Path) -> list[int]:
        """The rows of inputs with the name that the file starts with, whatever they hold now."""
        names = (file.name[: found.start() - 1] for found in HASH.finditer(file.name))
        return [number for name in names for number in self.by_name.get(name, [])]

    def of_image(self, image: Path, scan_in_file: str) -> list[int]:
        """The image may be a copy of an input, or have the name that one had before."""
        if rows := self.by_source.get((image := image.resolve(), scan_in_file)):
            return rows
        content = next(reversed(self.contents[image]), None)
        with suppress(InputError, OSError):
            content = input_digest([image]) or content
        return self.by_content.get((content, scan_in_file), [])


def _scan(file: object, entry: Entry) -> Scan:
    return file, str(entry["row"].get("scan_in_file") or "")
