"""Writing a run's results as they come: `results.csv`, and the files that its rows name."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ignite.engine import Engine, Events
from tqdm import tqdm

from eyebundles.core.case import Case, recording_failure, remarks_of
from eyebundles.core.digests import digest, file_digest
from eyebundles.core.distributed import from_first_rank, gathered, rank
from eyebundles.core.errors import SOME_FAILED, InputError
from eyebundles.core.findings import Finding, failure, message_of, status_of
from eyebundles.io.cells import csv_line, open_table, relative, replacing
from eyebundles.io.inputs import Inputs
from eyebundles.study.code import code_digest
from eyebundles.study.engine import CaseEvaluator
from eyebundles.study.folder import OutputFolder
from eyebundles.study.journal import EDITABLE, Entry, append_entry, edited_files, write_finished
from eyebundles.study.record import RunRecord
from eyebundles.study.report import REPORT_NAME, Report
from eyebundles.study.resuming import Basis, Fingerprint, earlier_entries, is_whole, reasons_to_compute, run_basis
from eyebundles.study.stock_engine import StockEngine

logger = logging.getLogger(__name__)

# Writes a Prediction at the given path plus a suffix. It returns the whole path, and with it any further findings.
FileWriter = Callable[[Any, Path], Path | tuple[Path | None, Sequence[Finding]] | None]
Row = dict[str, Any]
READ_FROM_LISTS = ("image", "scan_in_file", "patient", "side")


class ResultsWriter:
    """An Ignite handler that writes each case's files and row as it finishes, and takes those that still hold.

    `files` maps a column to the writer of its file; `measures` names the columns taken from the case's `result`, and
    `listed` those known before it is read. `across_rows` maps a column to the function that fills it once all rows are
    there. MONAI's savers name files by stem, so `a.jpg` and `a.png` would overwrite each other.
    """

    def __init__(
        self,
        output_dir: str | Path,
        inputs: Inputs,
        measures: Sequence[str],
        files: Mapping[str, FileWriter],
        record: RunRecord,
        report: Report,
        *,
        listed: Sequence[str] = (),
        across_rows: Mapping[str, Callable[[list[Row]], None]] | None = None,
        progress: bool = True,
    ) -> None:
        self.folder = Path(str(output_dir)).resolve()
        self.output = OutputFolder(self.folder, files)
        self.inputs = inputs
        self.measures = measures
        self.files = files
        self.record = record
        self.report = report
        self.progress = progress
        self.listed = listed
        self.across_rows = across_rows or {}
        self.columns = ["source", "status", "message", *measures, *listed, *self.across_rows, *files]
        self.columns += ["finding_codes", "note_codes", "model_version", "outlines"]
        self.own_columns = own_column_names(inputs.cases, self.columns)
        self.entries: dict[int, Entry] = {}  # by the case's number, as a loader may shuffle them
        self.rows: list[Row] = []

    def attach(self, engine: Any) -> None:
        self.engine = engine if isinstance(engine, CaseEvaluator) else StockEngine(engine)
        self.engine.gather = False
        self.engine.case_handlers.append(self._write_files)
        if rank() == 0:  # every rank writes its cases' files, and the first one all else
            engine.add_event_handler(Events.STARTED, self._start)
            engine.add_event_handler(Events.COMPLETED, self._finish)
        engine.add_event_handler(Events.STARTED, self._share_cases)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._write_rows)
        engine.add_event_handler(Events.EXCEPTION_RAISED, self._abandon)

    def exit_if_any_failed(self) -> None:
        if any(row["status"] == "failed" for row in self.rows):
            raise SystemExit(SOME_FAILED)

    def _start(self) -> None:
        if self.output.table in self.inputs.lists:
            raise InputError("is an input of this run; choose another output folder", self.output.table)
        self.earlier_results = self.output.claim().results
        engine, parts = self.engine, [*self.engine.transforms(), *(self.files.get(name) for name in EDITABLE)]
        if engine.network is not None:
            self.record = self.record.run_by(engine.inferer, engine.state.device)
            parts += [engine, engine.inferer, *engine.network.modules()]
        earlier = self._take_stored(run_basis(self.record, engine.transforms(), code := code_digest(parts)))
        header = csv_line([*self.columns, *self.own_columns.values()], self.folder)
        lines = [header, *(self._line(row) for filled in (False, True) for row in self._rows(earlier, filled=filled))]
        known_lines = {part for line in lines for part in line.splitlines(True)}
        self.output.begin(header, known_lines, self.record.as_json(code))
        self.entries = {}
        self.bar = tqdm(total=len(self.inputs.cases), unit="file", disable=not self.progress)

    def _share_cases(self) -> None:
        first = from_first_rank(self.inputs.cases)
        if len(first) != len(self.inputs.cases):
            raise InputError("the processes found different inputs; they need one shared folder that does not change")
        self.inputs.cases[:] = [case | {"number": number} for number, case in enumerate(first)]

    def _take_stored(self, basis: Basis) -> list[Entry]:
        """Marks the cases whose results still hold, and says why others do not. Returns all their earlier entries."""
        earlier = [self._as_listed(case["stored"], case) for case in self.inputs.cases if "stored" in case]
        cases = [case for case in self.inputs.cases if "stored" not in case]
        for case in cases:
            case["fingerprint"] = Fingerprint.of(case, basis)
        for case, entry in zip(cases, earlier_entries(cases, self.earlier_results), strict=True):
            if entry is None:
                continue
            earlier.append(self._as_listed(entry, case))
            if is_whole(entry, self.files, self.measures):
                found = {"stamp": case["fingerprint"].stamp, "row": entry["row"] | {"source": case["source"]}}
                case["stored"] = entry | found
                if case["stored"] != entry:  # the input was copied or moved
                    append_entry(self.folder, case["stored"])
        pending = (case for case in cases if "stored" not in case)
        for reason, count in reasons_to_compute(pending, self.earlier_results).items():
            logger.info("Computing %d again, as %s", count, reason)
        return earlier

    def _write_rows(self, engine: Engine) -> None:
        cases: list[Case] = engine.state.output  # type: ignore[assignment]
        entries = gathered([(case["number"], case["entry"]) for case in cases])
        for number, entry in entries if rank() == 0 else ():
            case = self.inputs.cases[number]  # as it was found, with paths in place of pixels
            self.entries[number] = self._as_listed(entry if "stored" in case else self._store(entry), case)
            with open_table(self.output.table, "a") as stream:
                stream.write(self._line(*self._rows([self.entries[number]], filled=False)))
            self.bar.update()

    def _store(self, entry: Entry) -> Entry:
        """Its files leave the drafts once the journal has them, so that no kill leaves one that it does not know."""
        drafts = {name: path for name in self.files if (path := entry["row"].get(name))}
        stem, places = self.output.places(entry["stem"], drafts.values())
        entry = entry | {"stem": stem, "row": entry["row"] | {name: places[path] for name, path in drafts.items()}}
        append_entry(self.folder, entry := entry | {"before": len(self.earlier_results)})
        for draft, place in places.items():
            draft.replace(place)
        return entry

    def _write_files(self, case: Case) -> None:
        case["entry"] = case.get("stored") or self._new_entry(case, case["fingerprint"])

    def _new_entry(self, case: Case, fingerprint: Fingerprint) -> Entry:
        row: Row = {}
        key = digest([fingerprint.basis, fingerprint.content, relative(case["source"], self.folder)])[:12]
        stem = f"{case['correction'].stem if 'correction' in case else case['source'].name[:40]}-{key}"
        if not fingerprint.is_current():
            case["failure"] = failure("input_changed", "the input changed during the run; run again")
        if "failure" not in case:
            with recording_failure(case, passing=(OSError,)):  # a full disk is no fault of the input's
                row = self._write_drafts(case, stem)
        row |= {name: case.get(name) for name in ("source", "scan_in_file")}
        row["model_version"] = self.record.model_version
        digests = {name: file_digest(row[name]) for name in EDITABLE if row.get(name)}
        known_by = {"input": fingerprint.content, "stamp": fingerprint.stamp, "basis": fingerprint.basis}
        stem += "-failed" * ("failure" in case)  # or it would replace the entry of files that are still there
        return {"stem": stem, "row": row, "digests": digests, "remarks": list(remarks_of(case)), **known_by}

    def _write_drafts(self, case: Case, stem: str) -> Row:
        result = replace(case["result"], source=case["source"])
        row = {name: getattr(result, name) for name in self.measures}
        for name, write in self.files.items():
            written = write(result, self.output.drafts / name / stem)
            row[name], remarks = written if isinstance(written, tuple) else (written, ())
            result = replace(result, remarks=(*result.remarks, *remarks)) if remarks else result
        case["result"], is_drawn = result, "correction" in case and bool(case["correction"].files)
        return row | {"outlines": "corrected" if is_drawn else "automatic"}

    def _as_listed(self, entry: Entry, case: Case) -> Entry:
        """With what this run's inputs say of it, and a key for every column."""
        row = dict.fromkeys(self.columns) | {
            name: value for name, value in entry["row"].items() if name in self.columns
        }
        row |= {name: case.get(name) for name in ("source", *self.listed)}
        own_cells = list(case.get("own_columns", {}).items())
        return entry | {
            "row": row,
            "own_columns": own_cells,
            **{name: case.get(name) for name in ("image", "files", "listed")},
        }

    def _rows(self, entries: Sequence[Entry], *, filled: bool) -> list[Row]:
        def own(cells: Mapping[str, str]) -> dict[str, str | None]:
            return {column: cells.get(typed) or None for typed, column in self.own_columns.items()}

        rows = [entry["row"] | {"own_columns": own(dict(entry["own_columns"]))} for entry in entries]
        for row, entry in zip(rows, entries, strict=True):
            row |= {"remarks": entry["remarks"], "status": status_of(entry["remarks"])}
        for fill in self.across_rows.values() if filled else ():
            fill(rows)
        for row in rows:
            row |= _said(row.pop("remarks"))
        return rows

    def _line(self, row: Row) -> str:
        return csv_line([*(row[column] for column in self.columns), *row["own_columns"].values()], self.folder)

    def _finish(self) -> None:
        self.bar.close()
        entries = [self.entries[number] for number in range(len(self.inputs.cases))]
        self.rows = self._rows(entries, filled=True)
        columns = [*self.columns, *self.own_columns.values()]
        with replacing(self.output.table) as stream:
            stream.write(csv_line(columns, self.folder))
            stream.writelines(map(self._line, self.rows))
        self.report.write(self.folder, columns, (row | row["own_columns"] for row in self.rows), self.record)
        self.output.note_written()
        write_finished(self.folder, entries)
        self.output.release()
        if self.record.corrects is None and (edited := sum(map(bool, map(edited_files, self.earlier_results)))):
            logger.warning("%d results here have been corrected. This table is automatic: run `measure`", edited)
        counts = Counter(row["status"] for row in self.rows)
        summary = ", ".join(f"{counts[status]} {status}" for status in ("ok", "review", "failed"))
        kept = sum("stored" in case for case in self.inputs.cases)
        summary += f", {self.inputs.skipped} other files skipped" + (f"; {kept} results were kept" if kept else "")
        logger.info("%s: %s and %s", summary, self.output.table, REPORT_NAME)

    def _abandon(self, _: Engine, error: BaseException) -> None:
        self.engine.stop_workers()  # none may write once the folder is free
        self.output.release()
        raise error


def _said(remarks: Sequence[Finding]) -> Row:
    findings, notes = (
        " ".join(dict.fromkeys(found.code for found in remarks if (found.level == "note") == routine)) or None
        for routine in (False, True)
    )
    return {"message": message_of(remarks), "finding_codes": findings, "note_codes": notes}


def own_column_names(cases: Sequence[Case], ours: Sequence[str]) -> dict[str, str]:
    """The table's name for each column of the user's lists. One of ours keeps its meaning, so theirs gets `list_`."""
    typed = dict.fromkeys(name for case in cases for name in case.get("own_columns", ()))
    names: dict[str, str] = {}
    for name in (name for name in typed if name.lower() not in READ_FROM_LISTS):
        column = name
        while column.lower() in (*ours, "own_columns") or (column != name and column in typed):
            column = f"list_{column}"
        names[name] = column
    return names
