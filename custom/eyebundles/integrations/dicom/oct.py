"""The layers and surfaces of a DICOM scan, back in DICOM."""

import copy
from typing import Any

import numpy as np
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.uid import UID, generate_uid
from pydicom.valuerep import DSfloat

from eyebundles.core.errors import InputError
from eyebundles.core.findings import Finding, note
from eyebundles.integrations.dicom.objects import DicomResults, group, highdicom, own_code, segment

HEIGHT_MAP_STORAGE = UID("1.2.840.10008.5.1.4.1.1.66.8")
SURFACES = {
    "ilm": codes.SCT.ILMInternalLimitingMembrane,
    "rpe": codes.DCM.SurfaceOfTheCenterOfTheRPE,
    "bm": codes.DCM.OuterSurfaceOfTheBM,
}
ABSENT = -1.0
OF_BINARY_SEGMENTS = ("PixelData", "BitsStored", "HighBit", "PixelRepresentation", "SegmentsOverlap")


class LayerResults(DicomResults):
    """Adds `surfaces.dcm`, a Height Map Segmentation (PS3.3 A.91), which highdicom cannot yet build."""

    segments = {"retina": codes.SCT.Retina, "RPE": own_code("RPE_band"), "drusen": own_code("drusen")}  # noqa: RUF012
    procedure = Code("OPT", "DCM", "Ophthalmic Tomography")

    def labels(self, result: Any) -> np.ndarray:
        if result.scan.layout.is_separate_line:
            raise InputError("its B-scans are not one raster")
        return result.mask

    def further_objects(self, result: Any, source: Dataset, segmentation: Dataset) -> dict[str, Dataset] | Finding:
        layout, spacing = result.scan.layout, result.scan.layout.spacing
        if not source.get("FrameOfReferenceUID") or not spacing.ascan_um or not spacing.depth_um:
            return note("no_height_map", "no DICOM height map, which needs a frame of reference and a spacing")
        bscans, rows, ascans = layout.shape
        maps: Any = copy.deepcopy(Dataset(segmentation))
        for name in (*OF_BINARY_SEGMENTS, "DimensionOrganizationType"):
            maps.pop(name, None)
        heights = (
            np.stack([getattr(result.surfaces, name) for name in SURFACES]) + 0.5
        )  # DICOM counts from the top edge
        maps.file_meta = copy.deepcopy(segmentation.file_meta)
        maps.update(
            {
                "SOPClassUID": HEIGHT_MAP_STORAGE,
                "SOPInstanceUID": generate_uid(),
                "InstanceNumber": 2,
                "FrameOfReferenceUID": source.FrameOfReferenceUID,
                "PositionReferenceIndicator": source.get("PositionReferenceIndicator"),
                "SegmentationType": "HEIGHTMAP",
                "NumberOfFrames": len(SURFACES),
                "Rows": bscans,
                "Columns": ascans,
                "BitsAllocated": 32,
                "FloatPixelData": np.nan_to_num(heights, nan=ABSENT).astype("<f4").tobytes(),
                "FloatPixelPaddingValue": ABSENT,
                "FloatPixelPaddingRangeLimit": ABSENT,
                "SegmentSequence": [
                    segment(number, name.upper(), code, self.model_version)
                    for number, (name, code) in enumerate(SURFACES.items(), start=1)
                ],
                "DimensionIndexSequence": maps.DimensionIndexSequence[:1],  # by segment
                "SharedFunctionalGroupsSequence": group(
                    **_geometry(result), **_derivation(source, rows, spacing.depth_um)
                ),
                "PerFrameFunctionalGroupsSequence": [
                    group(
                        FrameContentSequence=group(DimensionIndexValues=number),
                        SegmentIdentificationSequence=group(ReferencedSegmentNumber=number),
                    )[0]
                    for number in range(1, len(SURFACES) + 1)
                ],
            }
        )
        return {"surfaces": maps}


def _decimals(values: np.ndarray) -> list[DSfloat]:
    return [DSfloat(float(value), auto_format=True) for value in values]


def _geometry(result: Any) -> dict[str, list[Dataset]]:
    """The map lies across the top of the B-scans."""
    spacing, header = result.scan.layout.spacing, result.scan.layout.header
    between_um = spacing.for_bscans(result.scan.layout.shape[0]).bscan_um or 0  # a single row has none
    groups = {"PixelMeasuresSequence": group(PixelSpacing=_decimals(np.array([between_um, spacing.ascan_um]) / 1000))}
    if header is not None:
        across, _, onward, corner = (header.get_best_affine()[:3] * [[-1], [-1], [1]]).T
        directions = np.r_[across / np.linalg.norm(across), onward / np.linalg.norm(onward)]
        groups["PlaneOrientationSequence"] = group(ImageOrientationPatient=_decimals(directions))
        groups["PlanePositionSequence"] = group(ImagePositionPatient=_decimals(corner))
    return groups


def _derivation(source: Dataset, rows: int, depth_um: float) -> dict[str, list[Dataset]]:
    def coded(code: Code) -> list[Dataset]:
        return [highdicom.sr.CodedConcept.from_code(code)]

    image = group(
        ReferencedSOPClassUID=source.SOPClassUID,
        ReferencedSOPInstanceUID=source.SOPInstanceUID,
        PurposeOfReferenceCodeSequence=coded(codes.DCM.SourceImageForImageProcessingOperation),
    )
    segmenting = Code("113076", "DCM", "Segmentation")
    return {
        "DerivationImageSequence": group(SourceImageSequence=image, DerivationCodeSequence=coded(segmenting)),
        "RealWorldValueMappingSequence": group(
            LUTLabel="DEPTH",
            LUTExplanation="depth below the top of the B-scan",
            MeasurementUnitsCodeSequence=coded(Code("mm", "UCUM", "millimeter")),
            RealWorldValueIntercept=0.0,
            RealWorldValueSlope=depth_um / 1000,
            DoubleFloatRealWorldValueFirstValueMapped=0.0,
            DoubleFloatRealWorldValueLastValueMapped=float(rows),
        ),
    }
