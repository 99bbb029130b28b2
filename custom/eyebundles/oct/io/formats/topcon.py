"""Topcon's FDA and FDS files, through OCT-Converter."""

from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from eyebundles.core.errors import InputError
from eyebundles.core.findings import note
from eyebundles.io.images import device_name
from eyebundles.oct.io.layout import Layout, StoredScan
from eyebundles.oct.io.stated_spacing import StatedSpacing

VOLUME_MODE = 2
FEWEST_VOLUME_BSCANS = 64  # in a mode of another number; line, cross and radial scans have up to 12


def open_topcon(path: Path) -> list[StoredScan]:
    try:
        from oct_converter.readers import fda, fds
    except ImportError as error:
        raise InputError(f"Topcon files need the topcon extra: pip install oct-converter ({error})") from error

    # OCT-Converter 0.7 calls np.fromstring on bytes, which NumPy 2.3 removed.
    fda.np = fds.np = SimpleNamespace(**{**vars(np), "fromstring": np.frombuffer})
    is_fda = path.suffix.lower() == ".fda"
    reader = fda.FDA(path) if is_fda else fds.FDS(path)
    structs = fda.fda_binary if is_fda else fds.fds_binary

    def chunk(**headers: str) -> Any:
        """The start of the first of these chunks that the file has. The reader's metadata would decode the patient."""
        for name, header in headers.items():
            if place := reader.chunk_dict.get(f"@{name}".encode()):
                if isinstance(place[0], list):
                    raise InputError(f"holds {len(place[0])} {name} records; export each scan as its own file")
                with path.open("rb") as stream:
                    stream.seek(place[0])
                    return getattr(structs, header).parse_stream(stream)
        return {}

    if not (
        head := chunk(IMG_JPEG="oct_header", IMG_MOT_COMP_03="oct_header_2")
        if is_fda
        else chunk(IMG_SCAN_03="oct_header")
    ):
        return []
    is_raster = head.scan_mode == VOLUME_MODE or head.number_slices >= FEWEST_VOLUME_BSCANS
    extent = chunk(PARAM_SCAN_04="param_scan_04_header", PARAM_SCAN_02="param_scan_02_header")
    stated = StatedSpacing.of(
        extent.get("x_dimension_mm", 0) / head.width,
        extent.get("z_resolution_um", 0) / 1000,
        extent.get("y_dimension_mm", 0) / head.number_slices if is_raster and head.number_slices > 1 else None,
    )
    layout = Layout(
        (head.number_slices, head.height, head.width),
        side={0: "right", 1: "left"}.get(chunk(CAPTURE_INFO_02="capture_info_02_header").get("eye")),
        device=device_name("Topcon", chunk(HW_INFO_03="hw_info_03_header").get("model_name")),
        findings=(note("raster_assumed", "the scan mode is unknown, and was taken for a raster from its many B-scans"),)
        * (is_raster and head.scan_mode != VOLUME_MODE),
    ).stating(stated)

    def voxels(bscans: slice) -> np.ndarray:
        reader.read_all_metadata = lambda: {"capture_info": {"cap_date": (2000, 1, 1)}, "patient_info": {}}
        return np.stack((reader.read_oct_data_chunk()[0] if is_fda else reader.read_oct_volume().volume)[bscans])

    return [StoredScan.of(layout, voxels, is_raster=is_raster)]
