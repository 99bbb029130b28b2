"""Pictures with 16 bits for each colour, as writers other than Pillow save them."""

import struct
import zlib

import numpy as np
import pytest
import SimpleITK
import tifffile
from PIL import Image

from eyebundles.fundus.io.reading import read_photograph
from eyebundles.oct.io.reading import read_scan

STORED = {  # how an upright picture lies in a file of each orientation, by TIFF 6.0
    1: lambda pixels: pixels,
    2: np.fliplr,
    3: lambda pixels: np.rot90(pixels, 2),
    4: np.flipud,
    5: lambda pixels: pixels.swapaxes(0, 1),
    6: np.rot90,
    7: lambda pixels: np.rot90(pixels, 2).swapaxes(0, 1),
    8: lambda pixels: np.rot90(pixels, -1),
}


def save(path, upright, orientation):
    pixels, tags = np.ascontiguousarray(STORED[orientation](upright)), [(274, "H", 1, orientation)]
    if path.stem in ("png", "lzw"):
        image = SimpleITK.GetImageFromArray(pixels, isVector=True)
        SimpleITK.WriteImage(image, path, True, compressor="LZW" if path.stem == "lzw" else "")
    if path.stem == "png":
        (exif := Image.Exif())[274] = orientation
        chunk, content = b"eXIf" + exif.tobytes()[6:], path.read_bytes()
        chunk = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        path.write_bytes(content[:33] + chunk + content[33:])
    elif path.stem == "lzw":
        with tifffile.TiffFile(path, mode="r+") as file:
            file.pages[0].tags[274].overwrite(orientation)
    elif path.stem == "planar":
        tifffile.imwrite(path, np.moveaxis(pixels, 2, 0), photometric="rgb", planarconfig="separate", extratags=tags)
    else:
        options = {"zip": {"compression": "zlib", "predictor": True}, "big-endian": {"byteorder": ">"}}
        tifffile.imwrite(path, pixels, photometric="rgb", extratags=tags, **options.get(path.stem, {}))


@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize("name", ["png.png", "plain.tif", "big-endian.tif", "zip.tif", "lzw.tif", "planar.tif"])
def test_any_depth_and_orientation_reads_as_upright(tmp_path, name, orientation):
    upright = np.random.default_rng(0).integers(0, 256, (130, 150, 3), np.uint16)
    for bits in (10, 12, 16):
        save(tmp_path / name, upright << (bits - 8), orientation)
        assert np.array_equal(read_photograph(tmp_path / name, 640).pixels.permute(1, 2, 0), upright), bits
    save(tmp_path / name, upright[..., [0, 0, 0]] << 2, orientation)
    assert np.array_equal(read_scan(tmp_path / name)[0][0], upright[..., 0] << 2)
