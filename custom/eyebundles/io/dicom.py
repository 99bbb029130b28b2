"""What both modalities take from a DICOM file: pixels, side and device, and nothing about the patient."""

from pathlib import Path
from typing import Any

import numpy as np

from eyebundles.core.errors import InputError
from eyebundles.core.findings import Finding
from eyebundles.core.sides import stated_side
from eyebundles.io.images import raise_lack_of_memory
from eyebundles.io.quiet import quietly

DICOM_SUFFIXES = (".dcm", ".dicom")


def read_header(path: str | Path) -> Any:
    import pydicom  # slow to import

    try:
        return pydicom.dcmread(path, stop_before_pixels=True)
    except pydicom.errors.InvalidDicomError:
        raise InputError("cannot be read: damaged, or not a DICOM file", code="unreadable") from None


def read_pixels(path: str | Path, header: Any) -> np.ndarray:
    """(frames, rows, columns) or, in colour, (frames, rows, columns, RGB), whatever the stored colour space."""
    with quietly() as heard:
        try:
            return _decode(path, header)
        except Exception as error:  # its message can quote the header
            raise_lack_of_memory(error, *heard)  # pydicom only logs its decoders' errors
            if isinstance(error, OSError) and error.strerror:
                raise
            raise InputError(f"cannot be read: {_why_undecoded(header)}", code="unreadable") from None


def _why_undecoded(header: Any) -> str:
    syntax = header.file_meta.get("TransferSyntaxUID")
    if syntax is None or not syntax.is_transfer_syntax:
        return "its pixels are in an encoding that is not DICOM's; export it as uncompressed DICOM"
    if not syntax.is_encapsulated:
        return "its pixels are missing or cut short"
    if "zeiss" in str(header.get("Manufacturer")).lower():
        return "its frames do not decode, as Zeiss devices scramble them; export IMG cubes, or uncompressed DICOM"
    return f"its frames do not decode as {syntax.name}; export it again, as uncompressed DICOM"


def _decode(path: str | Path, header: Any) -> np.ndarray:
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


def side_of(header: Any) -> tuple[str | None, tuple[Finding, ...]]:
    """The side, and a doubt in its place if the series, the image and the frames do not agree."""
    fields = [(name, header.get(name)) for name in ("ImageLaterality", "Laterality")]
    frames = [code for codes in stated_values(header, "FrameAnatomy", "FrameLaterality") for code in codes]
    return stated_side(fields + [("FrameLaterality", code) for code in frames])


def stated_values(header: Any, group: str, name: str) -> list[list[Any]]:
    """An attribute wherever it is stated: for each frame, for all frames, and outside the functional groups."""
    places = [
        [item for frame in header.get(groups) or () for item in frame.get(f"{group}Sequence") or ()]
        for groups in ("PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence")
    ]
    return [values for items in (*places, [header]) if (values := [item.get(name) for item in items if item.get(name)])]
