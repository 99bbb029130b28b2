"""The files of an evaluation: rows for each scan and eye, a summary with intervals, and pictures."""

from pathlib import Path

from ignite.engine import Engine, Events

from eyebundles.core.distributed import rank
from eyebundles.evaluation.figures import draw_bland_altman, draw_boxes
from eyebundles.evaluation.folder import keep_earlier_scores
from eyebundles.evaluation.tables import Scores, compare, read_cases, require_same_cases, summarise
from eyebundles.io.cells import write_cells
from eyebundles.oct.inference.grid import Grid
from eyebundles.oct.measures.drusen import DrusenRule
from eyebundles.oct.scores import ERRORS, HEADLINE, OVERLAPS, STATISTICS, eye_scores, scan_scores

BOXES = {"drusen_overlap.png": ("share", OVERLAPS), "surface_error.png": ("mean absolute error, px", ERRORS["px"])}


class EvaluationWriter:
    """An Ignite handler that writes `cases.csv`, `eyes.csv`, `summary.csv` and each picture that the labels allow."""

    def __init__(self, output_dir: str | Path, rule: DrusenRule, grid: Grid) -> None:
        self.folder = Path(str(output_dir)).resolve()
        self.rule = rule
        self.grid = grid
        self.rows: list[Scores] = []

    def attach(self, engine: Engine) -> None:
        if rank() == 0:
            engine.add_event_handler(Events.STARTED, keep_earlier_scores, self.folder)
            engine.add_event_handler(Events.ITERATION_COMPLETED, self._collect)
            engine.add_event_handler(Events.COMPLETED, self._write)

    def _collect(self, engine: Engine) -> None:
        for case in engine.state.output:  # type: ignore[union-attr]
            self.rows.append(scan_scores(case, self.rule, self.grid.row_um) | {"source": case["source"].resolve()})

    def _write(self) -> None:
        eyes = eye_scores(self.rows)
        write_cells(self.folder / "cases.csv", self.rows, digits=12)  # rounding would tie ranks
        write_cells(self.folder / "eyes.csv", eyes)
        write_cells(self.folder / "summary.csv", summarise(eyes, STATISTICS))
        for name, (axis, scores) in BOXES.items():
            boxes = {score.removesuffix("_error_px"): STATISTICS[score].values(eyes)[0] for score in scores}
            draw_boxes(self.folder / name, axis, boxes)
        if len((volumes := STATISTICS["volume_bias"].values(eyes))[0]) > 1:
            draw_bland_altman(self.folder / "bland_altman.png", "drusen volume, mm³", *volumes)


def compare_runs(first: str | Path, second: str | Path) -> list[Scores]:
    """Compare the output folders of two evaluations on the same scans, eye by eye."""
    before, after = require_same_cases(read_cases(first), read_cases(second))
    return compare(eye_scores(before), eye_scores(after), HEADLINE)
