"""The rim and cup of a DICOM photograph, back in DICOM."""

import numpy as np
from pydicom.sr.coding import Code

from eyebundles.core.case import Case
from eyebundles.integrations.dicom.objects import DicomResults, own_code


class DiscResults(DicomResults):
    segments = {"rim": own_code("neuroretinal_rim"), "cup": own_code("optic_cup")}  # noqa: RUF012
    procedure = Code("OP", "DCM", "Ophthalmic Photography")

    def labels(self, case: Case) -> np.ndarray:
        return case["pred"][None]
