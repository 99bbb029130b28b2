"""A bundle kept warm between requests, with the weights that Label last trained."""

import threading
from pathlib import Path
from typing import Any

from eyebundles.core.bundle import run_configs
from eyebundles.core.case import Case
from eyebundles.integrations.label.answers import as_json
from eyebundles.io.dicom import DICOM_SUFFIXES
from eyebundles.io.images import format_suffix
from eyebundles.study.engine import recording_failure


class WarmBundle:
    """Runs the parts of `inference.json` on one file at a time, from `trained` once it exists."""

    def __init__(self, name: str, trained: Path) -> None:
        self.name = name
        self.trained = trained
        self.lock = threading.Lock()
        self.loaded: tuple[int | None, Any] | None = None

    def parts(self) -> Any:
        stamp = self.trained.stat().st_mtime_ns if self.trained.exists() else None
        if self.loaded is None or self.loaded[0] != stamp:
            weights = {"weights": self.trained} if stamp else {}
            parser = run_configs(self.name, "inference", run=["@load_weights", "$@evaluator.fold_network()"], **weights)
            self.loaded = stamp, parser.get_parsed_content
        return self.loaded[1]

    def analyse(self, path: Path, row: dict[str, str]) -> tuple[Case, dict[str, Any]]:
        """The finished case and its answer. `row` holds what a list could say of the image, such as its side."""
        with self.lock:
            part = self.parts()
            case: Case = {"source": path, "image": path}
            if format_suffix(path) in DICOM_SUFFIXES:
                case["failure"] = "MONAI Label's environment cannot read DICOM; use the eyebundles command"
            else:
                with recording_failure(case):
                    case |= part("inputs").read_row(row)
                    case = part("preprocessing")(case)
                    part("evaluator").analyse([case])
            return case, as_json(case) | {"model_version": part("record").model_version}

    def write_mask(self, case: Case, stem: Path) -> Path:
        return self.parts()("results").files["mask"](case, stem)
