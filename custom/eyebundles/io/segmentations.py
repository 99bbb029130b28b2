"""Labels as viewers save them: NIfTI, MetaImage, NRRD, and 3D Slicer's `.seg.nrrd` with its named segments."""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from eyebundles.core.errors import InputError, reading

ITK_SUFFIXES = (".nrrd", ".mha")
GRID_SUFFIXES = (".nii", ".nii.gz", *ITK_SUFFIXES)
OFFSET = "Segmentation_ReferenceImageExtentOffset"  # of a segmentation that Slicer has cropped, in voxels
MAX_LAYERS = 8


def read_labels(path: Path, size: Sequence[int], values: Mapping[str, int]) -> tuple[np.ndarray, Any]:
    """The labels on three axes, the fastest first, and ITK's reader, which has their geometry.

    `size` is their image's. `values` gives each segment's by its name; of two that overlap, the higher counts.
    """
    import SimpleITK  # slow to import

    with reading(path):
        reader = SimpleITK.ImageFileReader()
        reader.SetFileName(str(path))
        try:
            reader.ReadImageInformation()
            stored, count = (*reader.GetSize(), 1, 1)[:3], reader.GetNumberOfComponents()
            if math.prod(reader.GetSize()) * count > MAX_LAYERS * math.prod(size):
                raise InputError(f"has the size {reader.GetSize()}, and its image {tuple(size)}")
            layers = SimpleITK.GetArrayFromImage(reader.Execute()).reshape(*stored[::-1], count).T
        except RuntimeError as error:  # ITK's message names its source files
            raise InputError(f"cannot be read: damaged, or not a {path.suffix} file", code="unreadable") from error
        header = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}
        if "Segment0_Name" in header:
            labels = _by_segment(layers, header, values)
        elif (layers == layers[0]).all():  # a grey picture may have been saved in colour
            labels = layers[0]
        else:
            raise InputError("has several values for each pixel, and names no segments")
        return _uncropped(labels, [int(start) for start in header.get(OFFSET, "").split()], size), reader


def _by_segment(layers: np.ndarray, header: Mapping[str, str], values: Mapping[str, int]) -> np.ndarray:
    labels, unnamed = np.zeros(layers.shape[1:], np.uint8), layers != 0
    for number in itertools.takewhile(lambda number: f"Segment{number}_Name" in header, itertools.count()):
        # Before Slicer 4.11, each segment had a layer of its own and neither field.
        layer, value = header.get(f"Segment{number}_Layer", number), header.get(f"Segment{number}_LabelValue")
        inside = layers[int(layer)] == int(value) if value else layers[int(layer)] != 0
        if inside.any():
            labels[inside] = np.maximum(labels[inside], _value(header[f"Segment{number}_Name"], values))
            unnamed[int(layer)] &= ~inside
    if unnamed.any():
        raise InputError("holds labels that belong to none of its segments")
    return labels


def _value(name: str, values: Mapping[str, int]) -> int:
    """Slicer calls the labels of a mask that it loads Segment_1, Segment_2 and so on.

    >>> _value("Optic cup", {"rim": 1, "cup": 2}), _value("Segment_1", {"rim": 1, "cup": 2})
    (2, 1)
    """
    known = {**values, **{str(value): value for value in values.values()}}
    word = re.sub(r"^(optic|segment|label)[\s_-]*", "", name.strip().lower())
    if word not in known:
        raise InputError(f"holds the segment {name!r}; name each one {' or '.join(values)}")
    return known[word]


def _uncropped(labels: np.ndarray, offset: Sequence[int], size: Sequence[int]) -> np.ndarray:
    if not any(offset):
        return labels
    whole = np.zeros(size, labels.dtype)
    places = [axis + start for axis, start in zip(np.nonzero(labels), offset, strict=True)]
    if any(((axis < 0) | (axis >= length)).any() for axis, length in zip(places, size, strict=True)):
        raise InputError(f"reaches beyond its image, whose size is {tuple(size)}")
    whole[*places] = labels[labels != 0]
    return whole
