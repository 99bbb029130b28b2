"""One offline HTML page for a run. `report.html` beside this file draws it from the rows, which go in as data."""

import json
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from eyebundles.io.cells import relative, replacing
from eyebundles.study.record import RunRecord

REPORT_NAME = "report.html"


@dataclass(frozen=True)
class Report:
    """`charts` maps the columns that get a histogram to their titles; `shown` are the table's further columns."""

    title: str
    charts: Mapping[str, str]
    shown: Sequence[str]
    pictures: Sequence[str]

    def write(self, folder: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]], record: RunRecord) -> None:
        def plain(column: str, value: Any) -> Any:
            if isinstance(value, Path):
                path = relative(value, folder)
                return quote(os.fsencode(path)) if column in self.pictures else path
            if isinstance(value, float):
                return float(f"{value:.5g}") if math.isfinite(value) else None
            return value if value is None or isinstance(value, str) else int(value)

        def as_json(value: object) -> str:
            return json.dumps(value, separators=(",", ":")).replace("<", r"\u003c")  # no text can close the script

        before, after = Path(__file__).with_name(REPORT_NAME).read_text("utf-8").split("RUN_AS_JSON")
        about = as_json({**vars(self), "model": record.model_version, "columns": columns})
        with replacing(folder / REPORT_NAME) as stream:
            stream.write(f"{before}[{about}")
            stream.writelines(f",\n{as_json([plain(column, row[column]) for column in columns])}" for row in rows)
            stream.write(f"]{after}")
