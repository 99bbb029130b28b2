"""An output folder: one run at a time, and no file replaced unless it can be shown to be ours and unchanged."""

import filecmp
import itertools
import shutil
from collections.abc import Collection, Iterable
from pathlib import Path

from filelock import FileLock, Timeout

from eyebundles.core.digests import file_digest
from eyebundles.core.errors import InputError
from eyebundles.io.cells import replacing
from eyebundles.io.earlier import keep_as_earlier
from eyebundles.io.inputs import JOURNAL_FOLDER, OUTPUT_MARKER
from eyebundles.study.journal import FINISHED, JOURNAL, WRITTEN
from eyebundles.study.record import RECORD_NAME
from eyebundles.study.report import REPORT_NAME
from eyebundles.study.stored import StoredRun

WORK_FOLDER = ".eyebundles"  # holds the lock, and each case's files until they are whole


class OutputFolder:
    """Each of the `columns` has a subfolder for the files that its cells name."""

    def __init__(self, path: Path, columns: Iterable[str]) -> None:
        self.path = path
        self.columns = list(columns)
        self.table, self.record, self.report = (path / name for name in ("results.csv", RECORD_NAME, REPORT_NAME))
        self.drafts = path / WORK_FOLDER / "drafts"
        self.lock: FileLock | None = None

    def claim(self) -> StoredRun:
        """Takes the lock, which the system frees if the process dies, and returns what earlier runs have left."""
        subfolders = [self.path / name for name in (JOURNAL_FOLDER, *self.columns)]
        for path in () if StoredRun(self.path).exists else subfolders:
            if any(path.glob("*")) and not (path / OUTPUT_MARKER).exists():
                raise InputError("holds files that eyebundles did not write; choose another output folder", path)
        for path in [self.path / WORK_FOLDER, *subfolders]:
            path.mkdir(parents=True, exist_ok=True)
            (path / OUTPUT_MARKER).touch()
        try:
            (lock := FileLock(self.path / WORK_FOLDER / "lock", thread_local=False)).acquire(blocking=False)
        except Timeout:
            reason = "another run is writing here; wait for it, or choose another output folder"
            raise InputError(reason, self.path) from None
        self.lock = lock
        shutil.rmtree(self.drafts, ignore_errors=True)
        for column in self.columns:
            (self.drafts / column).mkdir(parents=True)
        (stored := StoredRun(self.path)).upgrade()
        return stored

    def release(self) -> None:
        if self.lock is not None:
            shutil.rmtree(self.drafts, ignore_errors=True)
            self.lock.release()
            self.lock = None

    def begin(self, header: str, known_lines: Collection[str], record: str) -> None:
        """Starts the table. The last run's files are kept if they hold more than the lines that will come again."""
        written = (self.path / WRITTEN).read_text() if (self.path / WRITTEN).exists() else ""
        edited = any(path.exists() and file_digest(path) not in written for path in (self.record, self.report))
        if edited or _holds_other_lines(self.table, known_lines):
            keep_as_earlier([self.table, self.record, self.report])
        for path in (self.path / FINISHED, self.report):  # they would pass for this run's
            path.unlink(missing_ok=True)
        (self.path / JOURNAL).touch()
        for path, text in ((self.record, record), (self.table, header)):
            with replacing(path) as stream:
                stream.write(text)
        self.note_written()

    def note_written(self) -> None:
        digests = [file_digest(path) for path in (self.record, self.report) if path.exists()]
        (self.path / WRITTEN).write_text("\n".join(digests))

    def places(self, stem: str, drafts: Collection[Path]) -> tuple[str, dict[Path, Path]]:
        """The first of STEM, STEM-2, ... under which the drafts replace nothing but their equals, and their paths."""
        for number in itertools.count(1):
            free = stem if number == 1 else f"{stem}-{number}"
            places = {draft: self.path / draft.parent.name / draft.name.replace(stem, free, 1) for draft in drafts}
            if all(not place.exists() or filecmp.cmp(draft, place, shallow=False) for draft, place in places.items()):
                break
        return free, places


def _holds_other_lines(table: Path, known: Collection[str]) -> bool:
    """A known line that was cut short does not count."""
    if not table.exists():
        return False
    with table.open(newline="", encoding="utf-8", errors="replace") as stream:
        lines = (line for line in stream if line not in known)
        return any(not any(whole.startswith(line.rstrip("\ufffd")) for whole in known) for line in lines)
