"""Colour fundus photographs in DICOM files. Only the pixels and the eye's side are taken."""

from pathlib import Path

import numpy as np
from PIL import Image

from eyebundles.errors import InputError
from eyebundles.images import check_size

DICOM_SUFFIXES = (".dcm", ".dicom")


def read_dicom(path: str | Path) -> tuple[Image.Image, str | None]:
    import pydicom

    dataset = pydicom.dcmread(path, defer_size="1 MB")
    if dataset.get("SamplesPerPixel") != 3:
        raise InputError("not a colour fundus photograph: the DICOM file holds no three-channel image")
    if (frames := int(dataset.get("NumberOfFrames") or 1)) > 1:
        raise InputError(f"holds {frames} frames; save each photograph as its own file")
    check_size(dataset.Columns, dataset.Rows)
    pixels = dataset.pixel_array  # RGB, whatever the stored colour space
    side = {"R": "right", "L": "left"}.get(dataset.get("ImageLaterality") or dataset.get("Laterality"))
    return Image.fromarray((pixels >> max(0, dataset.BitsStored - 8)).astype(np.uint8)), side
