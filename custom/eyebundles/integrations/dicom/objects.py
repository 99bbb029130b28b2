"""Results as DICOM objects that reference their source. These alone carry the patient's identity, as DICOM requires."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from monai.utils import optional_import
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.uid import generate_uid
from pydicom.valuerep import DA

from eyebundles.core.errors import InputError
from eyebundles.core.findings import Finding, doubt
from eyebundles.io.dicom import DICOM_SUFFIXES, read_header
from eyebundles.io.images import format_suffix
from eyebundles.io.quiet import quietly

highdicom, HAS_HIGHDICOM = optional_import("highdicom")

SCHEME = "99EYEBUNDLES"  # private, for what the standard has no code for
UNITS = {
    "_mm3": "mm3",
    "_mm2": "mm2",
    "_mm": "mm",
    "_um": "um",
    "_px": "{pixels}",
    "_deg": "deg",
}
MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("StudyID", "StudyDate", "StudyTime", "AccessionNumber", "ReferringPhysicianName"),
)
EYES = {"right": codes.SCT.Right, "left": codes.SCT.Left}


def own_code(name: str) -> Code:
    return Code(name, SCHEME, name.replace("_", " "))


def group(**values: Any) -> list[Dataset]:
    """A sequence of one item."""
    item: Any = Dataset()
    item.update(values)
    return [item]


def segment(number: int, label: str, kind: Code, version: str) -> Any:
    algorithm = highdicom.AlgorithmIdentificationSequence("eyebundles", codes.DCM.ArtificialIntelligence, version)
    return highdicom.seg.SegmentDescription(number, label, codes.SCT.AnatomicalStructure, kind, "AUTOMATIC", algorithm)


class DicomResults(ABC):
    """Writes a folder with `segmentation.dcm` and `report.dcm` for an input in DICOM; a subclass says what is in them.

    A source that they cannot reference keeps its row, with the reason as a doubt.
    """

    segments: Mapping[str, Code]  # by label, in the order of the mask's values from 1
    procedure: Code

    def __init__(self, model_version: str) -> None:
        if not HAS_HIGHDICOM:
            raise InputError("DICOM results need the dicom extra: pip install highdicom")
        self.model_version = model_version

    @abstractmethod
    def labels(self, result: Any) -> np.ndarray:
        """(frames, rows, columns), for every frame of the source."""

    def further_objects(self, result: Any, source: Dataset, segmentation: Dataset) -> dict[str, Dataset] | Finding:
        """Or the note that says why there are none."""
        return {}

    def __call__(self, result: Any, folder: Path) -> tuple[Path | None, list[Finding]]:
        """The libraries' messages and warnings can quote the patient's record, so none is passed on."""
        if format_suffix(result.source) not in DICOM_SUFFIXES:
            return None, []
        try:
            with quietly():
                return folder, self._write(result, folder)
        except OSError:
            raise
        except Exception as error:
            refusal = f"highdicom refused its header ({type(error).__name__})"
            reason = error.reason if isinstance(error, InputError) else refusal
            return None, [doubt("no_dicom_results", f"no DICOM results, as {reason}")]

    def _write(self, result: Any, folder: Path) -> list[Finding]:
        source = _source(result.source)
        segmentation = self._segmentation(result, source)
        objects = {"segmentation": segmentation, "report": self._report(result, source, segmentation)}
        further = self.further_objects(result, source, segmentation)
        folder.mkdir(exist_ok=True)
        for name, dataset in (objects if isinstance(further, Finding) else objects | further).items():
            dataset.save_as(folder / f"{name}.dcm", enforce_file_format=True)
        return [further] if isinstance(further, Finding) else []

    def _new_series(self, number: int) -> dict[str, Any]:
        return {
            "series_instance_uid": generate_uid(),
            "series_number": number,
            "sop_instance_uid": generate_uid(),
            "instance_number": 1,
            "manufacturer": "eyebundles",
            "manufacturer_model_name": "eyebundles",
            "software_versions": self.model_version,
            "device_serial_number": "0",
            "series_description": "eyebundles: for research, not for diagnosis",
            "specific_character_set": "ISO_IR 192",
        }

    def _segmentation(self, result: Any, source: Dataset) -> Dataset:
        described = [segment(n, *entry, self.model_version) for n, entry in enumerate(self.segments.items(), start=1)]
        options = {"content_creator_name": "eyebundles^", "omit_empty_frames": False, **self._new_series(9001)}
        shared, frame = source.SharedFunctionalGroupsSequence[0], source.PerFrameFunctionalGroupsSequence[0]
        stated = shared.get("PixelMeasuresSequence") or frame.get("PixelMeasuresSequence")
        # highdicom needs a spacing; a made-up one is taken out again.
        shared.PixelMeasuresSequence = stated or group(PixelSpacing=[1, 1])
        segmentation = highdicom.seg.Segmentation([source], self.labels(result), "BINARY", described, **options)
        if not stated:
            segmentation.SharedFunctionalGroupsSequence[0].pop("PixelMeasuresSequence", None)
        if "FrameOfReferenceUID" not in segmentation:
            segmentation.PatientOrientation = source.get("PatientOrientation")
        return segmentation

    def _report(self, result: Any, source: Dataset, segmentation: Dataset) -> Dataset:
        sr = highdicom.sr
        measurements = [
            sr.Measurement(own_code(name), float(value), _unit(name))
            for name, value in result.measures().items()
            if isinstance(value, int | float) and math.isfinite(value)
        ]
        findings = sr.MeasurementsAndQualitativeEvaluations(
            sr.TrackingIdentifier(generate_uid(), "eyebundles"),
            finding_sites=[sr.FindingSite(codes.SCT.Eye, EYES.get(result.side))],
            measurements=measurements,
            qualitative_evaluations=[sr.QualitativeEvaluation(own_code("status"), own_code(result.status))],
            source_images=[sr.SourceImageForMeasurementGroup.from_source_image(source)],
        )
        if message := result.message:
            findings[0].ContentSequence.append(sr.TextContentItem(codes.DCM.Comment, message, "CONTAINS"))
        device = sr.DeviceObserverIdentifyingAttributes(generate_uid(entropy_srcs=[SCHEME]), "eyebundles")
        context = sr.ObservationContext(observer_device_context=sr.ObserverContext(codes.DCM.Device, device))
        report = sr.MeasurementReport(context, self.procedure, [findings], referenced_images=[source])
        return sr.ComprehensiveSR([source, segmentation], report, is_complete=True, **self._new_series(9002))


def _unit(name: str) -> Code:
    unit = next((unit for ending, unit in UNITS.items() if name.endswith(ending)), "1")
    return Code(unit, "UCUM", "no units" if unit == "1" else unit.strip("{}"))


def _source(path: Path) -> Dataset:
    source = read_header(path)
    source.decode()
    if missing := [
        name for name in ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID") if not source.get(name)
    ]:
        raise InputError(f"the file has no {missing[0]}")
    for name in MAY_BE_EMPTY:
        source.setdefault(name, None)
    if source.PatientSex not in ("M", "F", "O"):  # anonymisers write what highdicom refuses
        source.PatientSex = None
    for name in ("PatientBirthDate", "StudyDate"):
        try:
            DA(source[name].value)
        except ValueError:
            source[name].value = None
    source.setdefault("NumberOfFrames", 1)
    for name in ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"):  # a photograph has none
        source.setdefault(name, group())
    if highdicom.spatial.get_image_coordinate_system(source) is None:
        if source.NumberOfFrames > 1:
            raise InputError("its frames have no positions in a frame of reference")
        source.pop("FrameOfReferenceUID", None)  # the segmentation then lies on its pixels alone
    return source
