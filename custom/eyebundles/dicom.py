"""What both modalities take from a DICOM file: pixels, side and device, and nothing about the patient."""

from pathlib import Path
from typing import Any

import numpy as np

from eyebundles.errors import InputError

DICOM_SUFFIXES = (".dcm", ".dicom")


def read_header(path: str | Path) -> Any:
    import pydicom  # slow to import

    try:
        return pydicom.dcmread(path, stop_before_pixels=True)
    except pydicom.errors.InvalidDicomError:
        raise InputError("cannot be read: damaged, or not a DICOM file") from None


def read_pixels(path: str | Path, header: Any) -> np.ndarray:
    """(frames, rows, columns) or, in colour, (frames, rows, columns, RGB), whatever the stored colour space."""
    from pydicom import pixels, uid

    if header.file_meta.TransferSyntaxUID in (uid.JPEGLossless, uid.JPEGLosslessSV1, *uid.JPEGLSTransferSyntaxes):
        import SimpleITK  # pydicom needs plugins for these, and the one for lossless JPEG is under the GPL

        return SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(str(path), imageIO="GDCMImageIO"))
    frames = pixels.pixel_array(path)
    if header.PhotometricInterpretation == "MONOCHROME1":
        frames = frames.max() - frames
    return frames if frame_count(header) > 1 else frames[None]


def frame_count(header: Any) -> int:
    return int(header.get("NumberOfFrames") or 1)


def side_of(header: Any) -> str | None:
    return {"R": "right", "L": "left"}.get(header.get("ImageLaterality") or header.get("Laterality"))
