"""The rim and cup of a DICOM photograph, back in DICOM."""

from typing import Any

import numpy as np
from pydicom.sr.coding import Code

from eyebundles.integrations.dicom.objects import DicomResults, own_code


class DiscResults(DicomResults):
    segments = {"rim": own_code("neuroretinal_rim"), "cup": own_code("optic_cup")}  # noqa: RUF012
    procedure = Code("OP", "DCM", "Ophthalmic Photography")

    def labels(self, result: Any) -> np.ndarray:
        return result.mask[None]
