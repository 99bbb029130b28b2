"""The drusen model."""

from collections.abc import Iterable, Sequence
from typing import Any, TypedDict, Unpack, overload

import numpy as np
from PIL import Image
from torch import Tensor

from eyebundles.core.bundle import DRUSEN
from eyebundles.core.case import Case, recording_failure
from eyebundles.core.model import Model, case_of
from eyebundles.core.pipeline import loaded, steps_of
from eyebundles.core.settings import PathLike
from eyebundles.oct.inference.corrections import drawn_outline
from eyebundles.oct.inference.surfaces import Surfaces
from eyebundles.oct.inference.transforms import MeasureScand
from eyebundles.oct.measures.placement import given_placement
from eyebundles.oct.measures.spacing import parse_spacing
from eyebundles.oct.types import DrusenPrediction

type AnyScan = PathLike | Image.Image | np.ndarray | Tensor


class Given(TypedDict, total=False):
    spacing: float | Sequence[float] | None
    side: str | None
    first_bscan: str | None
    fovea: Sequence[float] | None
    scan_in_file: int | None


class DrusenModel(Model[DrusenPrediction]):
    """Retinal surfaces, drusen and their volume from OCT scans.

    Load it once, and call it from any number of threads. It writes nothing.

    >>> from eyebundles import make_phantom
    >>> phantom = make_phantom((25, 256, 384), (11.5, 3.9, 100))
    >>> scan = DrusenModel.load().predict(phantom.voxels, spacing=(11.5, 3.9, 100))
    >>> scan.status, round(scan.drusen_volume_mm3 / phantom.drusen_volume_mm3)
    ('ok', 1)
    """

    bundle = DRUSEN
    result_type = DrusenPrediction

    @overload
    def predict(self, scans: AnyScan, /, **given: Unpack[Given]) -> DrusenPrediction: ...  # type: ignore[overload-overlap]
    @overload
    def predict(self, scans: Iterable[Any], /, **given: Unpack[Given]) -> list[DrusenPrediction]: ...
    def predict(self, scans: Any, /, **given: Unpack[Given]) -> Any:
        """The result for one scan, or a list of them for several.

        Args:
            scans: each a file, a folder of B-scans, an array of (B-scans, rows, A-scans), or one B-scan as an array or
                a PIL image. Each item of a list is a scan of its own, so stack the B-scans of a volume.
            spacing: (A-scan, depth, B-scan) in µm, or the depth alone. It goes before a file's own.
            side: `right` or `left`. With `first_bscan`, `superior` or `inferior`, it names the ETDRS fields.
            fovea: (A-scan, B-scan), in place of the one that the scan shows.
            scan_in_file: which of a file's several scans, from 1.

        Returns:
            A scan that cannot be analysed has the status `failed`, and raises no error.

        >>> from eyebundles import make_phantom
        >>> bscans = list(make_phantom((2, 256, 384), (11.5, 3.9, 500)).voxels)
        >>> [scan.bscans for scan in DrusenModel.load().predict(bscans, spacing=(11.5, 3.9))]
        [1, 1]
        """
        return self.one_or_many(scans, _given(**given))

    def measure(self, scan: AnyScan, surfaces: Surfaces, /, **given: Unpack[Given]) -> DrusenPrediction:
        """The measures of your own lines, by the model's drusen rule. The network does not run.

        Args:
            scan: and the other arguments, as for `predict`.
            surfaces: the rows of `ilm`, `rpe` and `bm` in every (B-scan, A-scan), and NaN where absent.

        >>> from eyebundles import make_phantom
        >>> phantom = make_phantom((25, 256, 384), (11.5, 3.9, 100))
        >>> scan = DrusenModel.load().measure(phantom.voxels, phantom.surfaces, spacing=(11.5, 3.9, 100))
        >>> round(scan.drusen_volume_mm3 / phantom.drusen_volume_mm3, 1)
        1.0
        """
        (step,) = (step for step in steps_of(self.postprocessing) if isinstance(step, MeasureScand))
        case = loaded(case_of(scan) | _given(**given), self.preprocessing)
        if "failure" not in case:
            with recording_failure(case):
                case = step(case | {"outline": drawn_outline(surfaces, case["input"].layout, step.grid)})
        return self.result_of(case)


def _given(
    spacing: float | Sequence[float] | None = None,
    side: str | None = None,
    first_bscan: str | None = None,
    fovea: Sequence[float] | None = None,
    scan_in_file: int | None = None,
) -> Case:
    parsed = parse_spacing(spacing)
    case = given_placement(side, first_bscan, fovea) | {"scan_in_file": scan_in_file}
    return case | ({} if parsed is None else {"spacing": parsed.known})
