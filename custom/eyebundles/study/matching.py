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
        self.automatic = {content for entry in results for content in entry["digests"].values()}
        self.by_source: dict[Scan, list[int]] = defaultdict(list)
        self.by_content: dict[Scan, list[int]] = defaultdict(list)
        self.by_name: dict[str, list[int]] = defaultdict(list)
        for number, entry in enumerate(rows):
            self.by_source[_scan(entry["row"]["source"].resolve(), entry)].append(number)
            self.by_name[entry["row"]["source"].name[:40]].append(number)
            if entry["input"]:
                self.by_content[_scan(entry["input"], entry)].append(number)
        sources = [(entry["row"]["source"], entry["input"]) for entry in results]
        self.earlier_contents = {source.resolve(): content for source, content in sources if source}

    def result_named(self, file: Path) -> Entry | None:
        return next(filter(None, map(self.by_hash.get, reversed(HASH.findall(file.name.lower())))), None)

    def of_result(self, result: Entry) -> list[int]:
        """The row of the same input or, once that is renamed, every row of its content."""
        same = self.by_content.get(_scan(result["input"], result), [])
        by_stem = [number for number in same if self.rows[number]["stem"] == result["stem"]]
        return by_stem or [n for n in same if self.rows[n]["row"]["source"] == result["row"]["source"]] or same

    def namesakes(self, file: Path) -> list[int]:
        """The rows of inputs with the name that the file starts with, whatever they hold now."""
        names = (file.name[: found.start() - 1] for found in HASH.finditer(file.name))
        return [number for name in names for number in self.by_name.get(name, [])]

    def of_image(self, image: Path, scan_in_file: str) -> list[int]:
        """The image may be a copy of an input, or have the name that one had before."""
        if rows := self.by_source.get((image := image.resolve(), scan_in_file)):
            return rows
        content = self.earlier_contents.get(image)
        with suppress(InputError, OSError):
            content = input_digest([image]) or content
        return self.by_content.get((content, scan_in_file), [])


def _scan(file: object, entry: Entry) -> Scan:
    return file, str(entry["row"].get("scan_in_file") or "")
