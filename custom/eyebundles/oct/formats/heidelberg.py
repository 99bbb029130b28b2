"""Heidelberg's VOL, XML and E2E exports, through eyepy's format definitions.

eyepy's own volumes refuse circle and radial scans, merge an XML file's series and decode the patient's record.
"""

from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from construct import Struct
from eyepy.io.he import HeE2eReader, vol_reader, xml_reader
from eyepy.io.he.e2e_format import TypesEnum

from eyebundles.errors import InputError
from eyebundles.images import device_name
from eyebundles.oct.brightness import from_linear
from eyebundles.oct.formats.pictures import read_pictures
from eyebundles.oct.layout import Layout, Raster, StoredScan
from eyebundles.oct.spacing import Spacing, plausible_spacing

SIDES = {"OD": "right", "R": "right", "OS": "left", "L": "left"}
DEVICE = "Heidelberg Engineering"
VOL_HEADER_BYTES = 2048
ENDS = (("start_x", "start_y"), ("end_x", "end_y"))


def _fields(struct: Struct, last: str) -> Struct:
    return Struct(*struct.subcons[: [field.name for field in struct.subcons].index(last) + 1])


def _raster(bscans: list[Any]) -> Raster | None:
    return Raster.of([[[bscan[name] for name in end] for end in ENDS] for bscan in bscans])


def _placed(layout: Layout, ascan_mm: float, depth_mm: float, raster: Raster | None) -> Layout:
    layout = replace(layout, spacing=plausible_spacing(ascan_mm, depth_mm, raster.step if raster else None))
    return raster.placed(layout) if raster else layout


def open_vol(path: Path) -> list[StoredScan]:
    head = _fields(vol_reader.vol_format, "scan_position").parse_file(path)
    first = VOL_HEADER_BYTES + head.size_x_slo * head.size_y_slo
    with path.open("rb") as stream:  # the file's header repeats this size, but not every writer's does so rightly
        stream.seek(first)
        length = _fields(vol_reader.bscan_format, "bscan_hdr_size").parse_stream(stream).bscan_hdr_size
    length += 4 * head.size_x * head.size_y
    if not 0 < head.n_bscans * length <= path.stat().st_size - first:
        raise InputError("cannot be read: cut short, or not a Heidelberg VOL file")

    def parse(struct: Struct, bscans: slice) -> Any:
        with path.open("rb") as stream:
            for index in range(head.n_bscans)[bscans]:
                stream.seek(first + index * length)
                yield struct.parse_stream(stream, size_x=head.size_x, size_y=head.size_y)

    def voxels(bscans: slice) -> np.ndarray:
        return np.stack([from_linear(bscan.data) for bscan in parse(vol_reader.bscan_format, bscans)])

    raster = _raster(list(parse(_fields(vol_reader.bscan_format, "end_y"), slice(None))))
    layout = Layout((head.n_bscans, head.size_y, head.size_x), side=SIDES.get(head.scan_position), device=DEVICE)
    return [StoredScan.of(_placed(layout, head.scale_x, head.scale_y, raster), voxels, is_raster=bool(raster))]


def open_xml(path: Path) -> list[StoredScan]:
    root = xml_reader.get_xml_root.__wrapped__(path)  # its cache would hide a changed file
    return [scan for series in root.iter("Series") if (scan := _xml_series(path, series))]


def _xml_series(path: Path, series: Any) -> StoredScan | None:
    def values(element: Any, fields: dict[str, Any], *names: str) -> dict[str, Any]:
        return {name: fields[name][1](element.findall(fields[name][0])) for name in names}

    if not (images := series.findall("./Image/ImageType[Type='OCT']/..")):
        return None
    head = values(series, xml_reader.xml_format, "size_y", "size_x", "scale_x", "scale_y")
    raster = _raster([values(image, xml_reader.xml_bscan_format, *ENDS[0], *ENDS[1]) for image in images])
    files, all_files = (
        [path.parent / PureWindowsPath(url.text).name for parent in parents for url in parent.iter("ExamURL")]
        for parents in (images, [series])
    )
    layout = Layout(
        (len(images), head["size_y"], head["size_x"]),
        side=SIDES.get(series.findtext("Laterality")),
        device=device_name(*(series.findtext(f"GeneralEquipment/Manufacturer{part}") for part in ("", "ModelName"))),
    )
    return StoredScan.of(
        _placed(layout, head["scale_x"], head["scale_y"], raster),
        lambda bscans: read_pictures(files[bscans], name_files=True),
        is_raster=bool(raster),
        files=tuple(all_files),
    )


def open_e2e(path: Path) -> list[StoredScan]:
    with HeE2eReader(path) as reader:
        if not reader.series:
            raise InputError("cannot be read: damaged, or not a Heidelberg E2E file")
        return [scan for series in reader.series if (scan := _e2e_series(reader, series))]


def _e2e_series(reader: Any, series: Any) -> StoredScan | None:
    """The file gives lateral positions in degrees, whose length depends on the eye, so only the depth is known."""
    if not (slices := [part for _, part in sorted(series.slices.items()) if TypesEnum.bscanmeta in part.folders]):
        return None
    heads = [part.get_meta() for part in slices]
    raster, head = _raster(heads), heads[0]

    def voxels(bscans: slice) -> np.ndarray:
        if raster and len(slices) < head["n_bscans"]:
            raise InputError(f"cut short: it holds {len(slices)} of its {head['n_bscans']} B-scans")
        with reader:
            return np.stack([from_linear(part.get_bscan()) for part in slices[bscans]])

    spacing = Spacing(depth_um=1000 * head["scale_y"])
    layout = Layout(
        (len(slices), head["size_y"], head["size_x"]),
        spacing if spacing.is_plausible() else Spacing(),
        side=SIDES.get(series.folders[TypesEnum.laterality][0].data.laterality.name)
        if TypesEnum.laterality in series.folders
        else None,
        device=DEVICE,
        left_to_right=raster.left_to_right if raster else None,
    )
    return StoredScan.of(layout, voxels, is_raster=bool(raster))
