"""Masks on their way to a viewer and back. Viewers place them by ITK's geometry, and number segments as they like."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK

from eyebundles.core.errors import InputError, reading
from eyebundles.io.images import IMAGE_SUFFIXES, LOSSLESS_GRID_SUFFIXES, format_suffix


def label_values(root: Path) -> dict[str, int]:
    """The value of each name in the masks of the bundle at `root`."""
    outputs = json.loads((root / "configs/metadata.json").read_text("utf-8"))["network_data_format"]["outputs"]
    return {name: int(value) for value, name in outputs["mask"]["channel_def"].items() if name != "background"}


def for_viewer(mask: Path, source: Path, asked: str | None) -> Path:
    """The mask in the format that was asked for, if that is lossless. ITK takes a picture's DPI for its spacing."""
    suffix = asked if asked in LOSSLESS_GRID_SUFFIXES else format_suffix(mask)
    is_picture = format_suffix(source) in IMAGE_SUFFIXES
    if suffix == format_suffix(mask) and (suffix == ".png" or not is_picture):
        return mask
    image = SimpleITK.ReadImage(mask)
    if is_picture:
        image, reader = _without_geometry(image), SimpleITK.ImageFileReader()
        if format_suffix(source) != ".webp":  # which ITK does not read
            reader.SetFileName(str(source))
            reader.ReadImageInformation()
            image.SetSpacing((*reader.GetSpacing(), 1)[: image.GetDimension()])
    mask.unlink()
    SimpleITK.WriteImage(image, path := Path(f"{mask}{suffix}"), useCompression=True)
    return path


def for_training(item: Mapping[str, Any], values: Mapping[str, int], stem: Path, *, is_scan: bool) -> Path:
    """An item's label as PNG or, for a scan, NIfTI. Its `label_info` is 3D Slicer's list of `name` and `idx`."""
    with reading(label := Path(item["label"])):
        if format_suffix(label) == ".png" and not is_scan and not item.get("label_info"):
            return label.resolve()  # a palette would reach ITK as colours
        image = SimpleITK.ReadImage(label, SimpleITK.sitkUInt8)
        if segments := item.get("label_info"):
            image = _renumbered(image, segments, values)
        if format_suffix(Path(item["image"])) in IMAGE_SUFFIXES:
            image = _without_geometry(image)
        if not is_scan:
            image = SimpleITK.GetImageFromArray(SimpleITK.GetArrayFromImage(image).squeeze())
        SimpleITK.WriteImage(image, path := stem.with_suffix(".nii" if is_scan else ".png"))
    return path


def _without_geometry(image: Any) -> Any:
    return SimpleITK.GetImageFromArray(SimpleITK.GetArrayFromImage(image))


def _renumbered(image: Any, segments: Sequence[Mapping[str, Any]], values: Mapping[str, int]) -> Any:
    names = {int(segment["idx"]): segment["name"] for segment in segments}
    drawn = [value for value in np.unique(SimpleITK.GetArrayViewFromImage(image)).tolist() if value]
    if unknown := [names.get(value, value) for value in drawn if names.get(value) not in values]:
        raise InputError(f"holds the segment {unknown[0]}; use only {', '.join(values)}")
    return SimpleITK.ChangeLabel(image, {value: values[names[value]] for value in drawn})
