"""A model kept warm between requests, with the weights that Label last trained."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from eyebundles.core.case import Case, recording_failure
from eyebundles.core.errors import InputError
from eyebundles.core.model import Model
from eyebundles.io.dicom import DICOM_SUFFIXES
from eyebundles.io.images import format_suffix
from eyebundles.io.lists import Row


@dataclass
class WarmBundle:
    """Uses the weights at `trained` once they exist. `read_row` takes from a request what a list could say."""

    kind: type[Model[Any]]
    read_row: Callable[[Row], Case]
    write_mask: Callable[[Any, Path], Path | None]
    trained: Path
    loaded: tuple[int | None, Model[Any]] | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def name(self) -> str:
        return self.kind.bundle

    def model(self) -> Model[Any]:
        with self.lock:
            stamp = self.trained.stat().st_mtime_ns if self.trained.exists() else None
            if self.loaded is None or self.loaded[0] != stamp:
                self.loaded = stamp, self.kind.load(self.trained if stamp else None)
            return self.loaded[1]

    def analyse(self, path: Path, row: Row) -> Any:
        given: Case = {"source": path}
        with recording_failure(given):
            if format_suffix(path) in DICOM_SUFFIXES:
                raise InputError("MONAI Label's environment cannot read DICOM; use the eyebundles command")
            given |= self.read_row(row)
        return self.model().analyse([path], given)[0]
