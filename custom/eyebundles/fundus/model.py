"""The glaucoma model."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, overload

import numpy as np
from PIL import Image
from torch import Tensor

from eyebundles.core.bundle import GLAUCOMA
from eyebundles.core.case import Case, recording_failure
from eyebundles.core.correction import Correction
from eyebundles.core.model import Model, case_of
from eyebundles.core.pipeline import loaded
from eyebundles.core.settings import PathLike
from eyebundles.core.tensors import as_array
from eyebundles.fundus.inference.corrections import measure_correction
from eyebundles.fundus.io.masks import checked_mask, read_mask
from eyebundles.fundus.types import GlaucomaPrediction
from eyebundles.io.lists import listed_side

type AnyPhotograph = PathLike | Image.Image | np.ndarray | Tensor


class GlaucomaModel(Model[GlaucomaPrediction]):
    """Disc, cup, cup-to-disc ratio and glaucoma probability from whole colour fundus photographs.

    Load it once, and call it from any number of threads. It writes nothing.

    >>> from skimage.data import retina
    >>> model = GlaucomaModel.load()
    >>> eye = model.predict(retina())
    >>> eye.status, eye.side, eye.refer, round(eye.vertical_cdr, 1)
    ('ok', 'left', False, 0.5)
    """

    bundle = GLAUCOMA
    result_type = GlaucomaPrediction

    @overload
    def predict(self, photographs: AnyPhotograph, /, *, side: str | None = None) -> GlaucomaPrediction: ...  # type: ignore[overload-overlap]
    @overload
    def predict(self, photographs: Iterable[Any], /, *, side: str | None = None) -> list[GlaucomaPrediction]: ...
    def predict(self, photographs: Any, /, *, side: str | None = None) -> Any:
        """The result for one photograph, or a list of them for several, which is quicker than a loop.

        Args:
            photographs: each a path, a PIL image, or an RGB array of (rows, columns, 3), in whole numbers or 0 to 1.
            side: `right` or `left`, if you know it.

        Returns:
            A photograph that cannot be analysed has the status `failed`, and raises no error.

        >>> [eye.findings[0].code for eye in GlaucomaModel.load().predict([np.zeros((300, 300, 3)), "missing.jpg"])]
        ['not_a_photograph', 'unreadable']
        """
        return self.one_or_many(photographs, _given(side))

    def measure(
        self, photograph: AnyPhotograph, mask: AnyPhotograph, /, *, side: str | None = None
    ) -> GlaucomaPrediction:
        """The measures of your own mask. The network does not run, so there is no probability.

        Args:
            photograph: as for `predict`.
            mask: a file or an array of the upright photograph's size: 0 background, 1 rim, 2 cup.
            side: `right` or `left`, for the nasal and temporal rim.

        >>> from skimage.data import retina
        >>> mask = np.zeros((1411, 1411), np.uint8)
        >>> mask[600:700, 200:300], mask[630:670, 230:270] = 1, 2
        >>> GlaucomaModel.load().measure(retina(), mask).vertical_cdr
        0.4
        """
        case = loaded(case_of(photograph) | _given(side), self.preprocessing)
        if "failure" not in case:
            with recording_failure(case):
                shape = case["input"].frame.shape
                is_file = isinstance(mask, str | os.PathLike)
                labels = read_mask(Path(str(mask)), shape) if is_file else checked_mask(as_array(mask).squeeze(), shape)
                case["result"] = measure_correction(case["input"], labels, case.get("side"), Correction())
        return self.result_of(case)


def _given(side: str | None) -> Case:
    return listed_side({} if side is None else {"side": side})
