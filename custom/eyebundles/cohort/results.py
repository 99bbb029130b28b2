"""The output folder: `results.csv`, and the files that its rows name."""

import csv
import hashlib
import itertools
import logging
import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ignite.engine import Engine, Events
from tqdm import tqdm

from eyebundles.case import Case, message_of, status_of
from eyebundles.cells import cell, open_table, write_cells
from eyebundles.cohort.engine import map_in_threads, recording_failure
from eyebundles.cohort.inputs import OUTPUT_MARKER, Inputs
from eyebundles.errors import SOME_FAILED, InputError, reading

logger = logging.getLogger(__name__)

FileWriter = Callable[[Case, Path], Path | None]  # writes at the given path plus a suffix, and returns the whole path


def model_version(metadata_version: str, weights: str | Path) -> str:
    """The bundle's version and the start of the weights' SHA-256, so that other weights never pass for ours."""
    with reading(weights):
        content = Path(weights).read_bytes()
    return f"{metadata_version}+{hashlib.sha256(content).hexdigest()[:8]}"


class ResultsWriter:
    """An Ignite handler that writes each case's files and row as it finishes, under a progress bar.

    `files` maps a column to the writer of its file; `measures` names the columns taken from the case's `result`, and
    `listed` those from its list. `across_rows` maps a column to the function that fills it once all rows are there.
    MONAI's savers name files by stem, so `a.jpg` and `a.png` would overwrite each other.
    """

    def __init__(
        self,
        output_dir: str | Path,
        inputs: Inputs,
        measures: Sequence[str],
        files: Mapping[str, FileWriter],
        model_version: str,
        *,
        listed: Sequence[str] = (),
        across_rows: Mapping[str, Callable[[list[dict[str, Any]]], None]] | None = None,
        progress: bool = True,
    ) -> None:
        self.folder = Path(str(output_dir)).resolve()
        self.table = self.folder / "results.csv"
        self.inputs = inputs
        self.measures = measures
        self.files = files
        self.model_version = model_version
        self.progress = progress
        self.listed = listed
        self.across_rows = across_rows or {}
        self.columns = ["source", "status", "message", *measures, *listed, *self.across_rows, *files, "model_version"]
        self.rows: list[dict[str, Any]] = []

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.EPOCH_STARTED, self._start)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._write_batch)
        engine.add_event_handler(Events.COMPLETED, self._summarise)

    def exit_if_any_failed(self) -> None:
        if any(row["status"] == "failed" for row in self.rows):
            raise SystemExit(SOME_FAILED)

    def _start(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        for column in self.files:
            folder = self.folder / column
            if not (folder / OUTPUT_MARKER).exists() and any(folder.glob("*")):
                raise InputError("holds files that eyebundles did not write; choose another output folder", folder)
            folder.mkdir(exist_ok=True)
            (folder / OUTPUT_MARKER).touch()
        if self.table.exists():
            names = (self.folder / f"results-earlier-{number}.csv" for number in itertools.count(1))
            logger.info("The earlier table is kept as %s", self.table.rename(next(p for p in names if not p.exists())))
        self.rows = []
        self._append(self.columns)
        self.bar = tqdm(total=len(self.inputs.cases), unit="file", disable=not self.progress)

    def _write_batch(self, engine: Engine) -> None:
        for row in map_in_threads(self._row, engine.state.output):  # type: ignore[arg-type]
            self._append([cell(row[column], self.folder) for column in self.columns])
            self.rows.append(row)
            self.bar.update()

    def _row(self, case: Case) -> dict[str, Any]:
        row: dict[str, Any] = dict.fromkeys(self.columns) | {name: case.get(name) for name in self.listed}
        if "failure" not in case:
            with recording_failure(case):
                stem = self._stem(case["source"])
                paths = {name: write(case, self.folder / name / stem) for name, write in self.files.items()}
                row |= paths | {name: case["result"][name] for name in self.measures}
        status = {"status": status_of(case), "message": message_of(case)}
        return row | status | {"source": case["source"], "model_version": self.model_version}

    def _stem(self, source: Path) -> str:
        """The input's name, shortened, and a hash of its path and the model, so that no other result has it."""
        digest = hashlib.sha256(os.fsencode(cell(source, self.folder)) + self.model_version.encode()).hexdigest()
        return f"{source.name[:48]}-{digest[:12]}"

    def _append(self, cells: Sequence[str]) -> None:
        with open_table(self.table, "a") as stream:
            csv.writer(stream).writerow(cells)

    def _summarise(self) -> None:
        self.bar.close()
        for fill in self.across_rows.values():
            fill(self.rows)
        if self.across_rows:
            write_cells(self.table, self.rows)
        counts = Counter(row["status"] for row in self.rows)
        summary = ", ".join(f"{counts[status]} {status}" for status in ("ok", "review", "failed"))
        logger.info("%s, %d other files skipped: %s", summary, self.inputs.skipped, self.table)
