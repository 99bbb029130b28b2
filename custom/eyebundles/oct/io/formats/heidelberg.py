"""Heidelberg's VOL, XML and E2E exports, through eyepy's format definitions.

eyepy's own volumes refuse circle and radial scans, merge an XML file's series and decode the patient's record.
"""

from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from construct import Struct
from eyepy.io.he import HeE2eReader, vol_reader, xml_reader
from eyepy.io.he.e2e_format import TypesEnum

from eyebundles.core.errors import InputError
from eyebundles.core.findings import doubt, note
from eyebundles.core.sides import stated_side
from eyebundles.io.images import device_name
from eyebundles.oct.io.brightness import from_linear
from eyebundles.oct.io.formats.pictures import read_pictures
from eyebundles.oct.io.layout import Layout, Raster, StoredScan
from eyebundles.oct.io.stated_spacing import StatedSpacing
from eyebundles.oct.measures.spacing import Spacing

REPEATS = note("repeats_dropped", "where a B-scan is stored several times, the first was used")
DEVICE = "Heidelberg Engineering"
VOL_HEADER_BYTES = 2048
E2E_BSCAN_TYPE = (35652097).to_bytes(4, "little")  # follows the size in an image record
ENDS = (("start_x", "start_y"), ("end_x", "end_y"))


def _fields(struct: Struct, last: str) -> Struct:
    return Struct(*struct.subcons[: [field.name for field in struct.subcons].index(last) + 1])


def _raster(bscans: list[Any]) -> Raster | None:
    return Raster.of([[[bscan[name] for name in end] for end in ENDS] for bscan in bscans])


def _placed(layout: Layout, ascan_mm: float, depth_mm: float, raster: Raster | None, others: list[Spacing]) -> Layout:
    """`others` are the spacings that the file states elsewhere."""
    layout = layout.stating(StatedSpacing.of(ascan_mm, depth_mm, raster.step if raster else None).compared(others))
    return raster.placed(layout) if raster else layout


def open_vol(path: Path) -> list[StoredScan]:
    head = _fields(vol_reader.vol_format, "scan_position").parse_file(path)
    first = VOL_HEADER_BYTES + head.size_x_slo * head.size_y_slo
    with path.open("rb") as stream:  # the file's header repeats this size, but not every writer's does so rightly
        stream.seek(first)
        length = _fields(vol_reader.bscan_format, "bscan_hdr_size").parse_stream(stream).bscan_hdr_size
    length += 4 * head.size_x * head.size_y
    if not 0 < head.n_bscans * length <= path.stat().st_size - first:
        raise InputError("cannot be read: cut short, or not a Heidelberg VOL file", code="unreadable")

    def parse(struct: Struct, bscans: slice) -> Any:
        with path.open("rb") as stream:
            for index in range(head.n_bscans)[bscans]:
                stream.seek(first + index * length)
                yield struct.parse_stream(stream, size_x=head.size_x, size_y=head.size_y)

    def voxels(bscans: slice) -> np.ndarray:
        return np.stack([from_linear(bscan.data) for bscan in parse(vol_reader.bscan_format, bscans)])

    raster = _raster(list(parse(_fields(vol_reader.bscan_format, "end_y"), slice(None))))
    side, doubts = stated_side([("ScanPosition", head.scan_position)])
    layout = Layout((head.n_bscans, head.size_y, head.size_x), side=side, device=DEVICE, findings=doubts)
    distance = StatedSpacing.of(head.scale_x, head.scale_y, head.distance).spacing
    layout = _placed(layout, head.scale_x, head.scale_y, raster, [distance])
    return [StoredScan.of(layout, voxels, is_raster=bool(raster))]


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
    scales = [[image.findtext(f"OphthalmicAcquisitionContext/Scale{axis}") for axis in "XY"] for image in images]
    spacings = [Spacing(*(1000 * float(scale) if scale else None for scale in pair)) for pair in scales]
    side, doubts = stated_side(("Laterality", element.text) for element in series.iter("Laterality"))
    layout = Layout(
        (len(images), head["size_y"], head["size_x"]),
        side=side,
        findings=doubts,
        device=device_name(*(series.findtext(f"GeneralEquipment/Manufacturer{part}") for part in ("", "ModelName"))),
    )
    return StoredScan.of(
        _placed(layout, head["scale_x"], head["scale_y"], raster, spacings),
        lambda bscans: read_pictures(files[bscans], name_files=True),
        is_raster=bool(raster),
        files=tuple(all_files),
    )


def open_e2e(path: Path) -> list[StoredScan]:
    with HeE2eReader(path) as reader:
        if not reader.series:
            raise InputError("cannot be read: damaged, or not a Heidelberg E2E file", code="unreadable")
        return [scan for series in reader.series if (scan := _e2e_series(reader, series))]


def _e2e_series(reader: Any, series: Any) -> StoredScan | None:
    """The file gives lateral positions in degrees, whose length depends on the eye, so only the depth is known."""
    slices = [part for _, part in sorted(series.slices.items()) if TypesEnum.bscanmeta in part.folders]
    bare = sum(_e2e_bscan_count(part) for part in series.slices.values() if TypesEnum.bscanmeta not in part.folders)
    if not slices:
        reason = f"a series of {bare} B-scans has no B-scan metadata; export it from HEYEX as VOL or XML"
        return StoredScan.unreadable(reason) if bare else None
    heads = [part.get_meta() for part in slices]
    raster, head = _raster(heads), heads[0]

    def voxels(bscans: slice) -> np.ndarray:
        if raster and len(slices) < head["n_bscans"]:
            raise InputError(f"cut short: it holds {len(slices)} of its {head['n_bscans']} B-scans")
        with reader:
            return np.stack([from_linear(part.get_bscan()) for part in slices[bscans]])

    records = series.folders.get(TypesEnum.laterality, ())
    side, doubts = stated_side(("laterality", record.data.laterality.name) for record in records)
    if (count := max(head["n_bscans"], len(slices) + bare)) > len(slices):
        doubts += (doubt("bscans_missing", f"only {len(slices)} of the series' {count} B-scans could be read"),)
    has_repeats = any(len(part.folders.get(TypesEnum.image, ())) > 1 and _e2e_bscan_count(part) > 1 for part in slices)
    depths = [Spacing(depth_um=1000 * other["scale_y"]) for other in heads]
    layout = Layout(
        (len(slices), head["size_y"], head["size_x"]),
        side=side,
        device=DEVICE,
        left_to_right=raster.left_to_right if raster else None,
        findings=doubts + (REPEATS,) * has_repeats,
    ).stating(StatedSpacing.of(None, head["scale_y"], None).compared(depths))
    return StoredScan.of(layout, voxels, is_raster=bool(raster))


def _e2e_bscan_count(part: Any) -> int:
    """A slice's images may be fundus pictures too."""
    return sum(image.get_bytes()[4:8] == E2E_BSCAN_TYPE for image in part.folders.get(TypesEnum.image, ()))
