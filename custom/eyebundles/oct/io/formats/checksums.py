"""Checking the compressed voxels of NRRD and MetaImage files. ITK returns damaged ones as if they were sound."""

import re
from pathlib import Path

from isal import isal_zlib

from eyebundles.core.errors import InputError

HEADER_BYTES, BLOCK_BYTES = 1 << 20, 1 << 16
NRRD_HEADER_END = re.compile(rb"\r?\n\r?\n")
META_HEADER_END = re.compile(rb"ElementDataFile.*\n")
COMPRESSED = re.compile(rb"^(encoding: *gz|CompressedData *= *True)", re.IGNORECASE | re.MULTILINE)
SKIPS_A_PREFIX = re.compile(rb"^(line ?skip: *|HeaderSize *= *)[-1-9]", re.IGNORECASE | re.MULTILINE)
ZLIB_OR_GZIP = 32 + isal_zlib.MAX_WBITS


def check_compressed_voxels(path: Path, data_files: tuple[Path, ...]) -> None:
    """The voxels follow the header, unless they lie in `data_files`."""
    with path.open("rb") as stream:
        header = stream.read(HEADER_BYTES)
    if end := (NRRD_HEADER_END if header.startswith(b"NRRD") else META_HEADER_END).search(header):
        header = header[: end.end()]
    if not COMPRESSED.search(header) or SKIPS_A_PREFIX.search(header):
        return
    places = [(file, 0) for file in data_files if file.is_file()] if data_files else [(path, len(header))]
    if not all(_is_whole(*place) for place in places):
        raise InputError("cannot be read: its compressed voxels are damaged or cut short", code="unreadable")


def _is_whole(path: Path, start: int) -> bool:
    inflater = isal_zlib.decompressobj(ZLIB_OR_GZIP)
    with path.open("rb") as stream:
        stream.seek(start)
        try:
            while not inflater.eof and (block := stream.read(BLOCK_BYTES)):
                inflater.decompress(block)
        except isal_zlib.error:  # type: ignore[misc]  # its stub calls the class an instance
            return False
    return inflater.eof
