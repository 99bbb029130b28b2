"""A network's lines on their way through stock transforms: into a `pred`, out of it, and onto the scan."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch
from monai.data import MetaTensor
from torch import Tensor

from eyebundles.core.errors import InputError
from eyebundles.core.findings import Finding, doubt, note
from eyebundles.oct.inference.grid import resample_lines, rescale_rows
from eyebundles.oct.inference.surfaces import leaps, ordered_surfaces
from eyebundles.oct.io.layout import Layout
from eyebundles.oct.types import Outline

MAX_SHIFT_ROWS, FAR_SHARE = 10, 0.002  # smoothing moves a line less than that, nearly everywhere


@dataclass(frozen=True, eq=False)
class Lines:
    """On the network's grid. `rows` and `signs` are (maps, B-scans, columns); a subclass says what the signs are."""

    rows: np.ndarray  # of the ILM, the RPE and BM
    signs: np.ndarray
    findings: tuple[Finding, ...] = field(default=(), kw_only=True)

    def as_pred(self) -> MetaTensor:
        return MetaTensor(torch.from_numpy(self.rows.copy()), meta={"lines": self})

    @staticmethod
    def of(pred: Any) -> Lines:
        if "lines" not in getattr(pred, "meta", ()):
            reason = (
                "pred does not say what its lines are; give the evaluator the model's inferer, and keep pred's meta"
            )
            raise InputError(reason, code="bad_config")
        lines, rows = pred.meta["lines"], pred.as_subclass(Tensor).float().numpy()
        if rows.shape != lines.rows.shape or (np.any(lines.rows > 1) and not np.any(rows > 1)):
            raise InputError("pred holds the rows of three lines, and was treated as logits", code="bad_config")
        far = np.count_nonzero((np.abs(rows - lines.rows) > MAX_SHIFT_ROWS) & lines.found)
        text = "postprocessing has moved lines far from the network's, as a filter that pads with zeros does"
        is_far = far > FAR_SHARE * np.count_nonzero(lines.found)
        return replace(lines, rows=rows, findings=(doubt("lines_moved", text),) * bool(is_far))

    @property
    def found(self) -> np.ndarray:
        return np.isfinite(self.rows)

    def as_loaded(self, back: np.ndarray, bscans: int, columns: int) -> Self:
        """In the image as it was before preprocessing moved it. What was cropped away has no signs, and so no lines."""
        if np.array_equal(back, np.eye(4)) and self.rows.shape[1:] == (bscans, columns):
            return self
        steps, starts = np.diag(back)[:3], back[:3, 3]
        if not np.allclose(back[:3, :3], np.diag(steps), atol=1e-6) or not np.isclose(abs(steps[0]), 1) or steps[1] < 0:
            reason = "preprocessing may flip, crop and pad a scan and resize its B-scans, which must stay upright"
            raise InputError(reason, code="bad_config")
        maps = np.concatenate([self.rows * steps[1] + starts[1], self.signs])
        bscan, column = ((np.arange(count) - starts[axis]) / steps[axis] for axis, count in ((0, bscans), (2, columns)))
        bscan, last = bscan.round().astype(int), maps.shape[2] - 1
        seen = ((bscan >= 0) & (bscan < maps.shape[1]))[:, None] & (np.abs(column - last / 2) <= last / 2 + 0.5)
        maps, column = maps[:, bscan.clip(0, maps.shape[1] - 1)], column.clip(0, last).round(6)
        left, right = (maps[..., pick(column).astype(int)] for pick in (np.floor, np.ceil))
        moved = (left + (right - left) * (column % 1)).astype(np.float32)
        return replace(self, rows=moved[:3], signs=moved[3:] * seen)

    def outline(self, rows: int, layout: Layout, row_um: float) -> Outline:
        """`rows` is the height of the network's grid, and `row_um` that of the scan's rows."""
        raise NotImplementedError


class SoftmaxLines(Lines):
    """The signs are the spread and the presence of each surface, then the rows of fluid."""

    @property
    def found(self) -> np.ndarray:
        return self.signs[3:6] > 0.5

    def outline(self, rows: int, layout: Layout, row_um: float) -> Outline:
        _, depth, ascans = layout.shape
        lines, spread = resample_lines(np.stack([self.rows, self.signs[:3]]), ascans)
        found, (_, rpe, bm) = self.found, self.rows
        leaping = leaps(np.where(found[1] & found[2], bm - rpe, np.nan))
        # An A-scan between a found column and an absent one would be interpolated towards a meaningless row.
        present = resample_lines((found & ~leaping).astype(np.float32), ascans) > 0.999
        surfaces = ordered_surfaces(rescale_rows(lines, rows, depth), present, depth)
        count = leaping.any(1).sum()
        text = f"a line leaps off its layer in {count} of {len(leaping)} B-scans; those places are left out"
        return Outline(surfaces, self.findings + (note("line_leaps", text),) * bool(count), spread, self.signs[6])
