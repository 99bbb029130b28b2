import struct

import numpy as np
import pytest
from PIL import Image

import eyebundles
from eyebundles.core.errors import InputError
from eyebundles.fundus.io.field import find_field
from eyebundles.fundus.io.reading import read_photograph
from eyebundles.io import images
from helpers import drawn_eye, ellipse, save_dicom


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
@pytest.mark.parametrize(("size", "scale"), [((300, 199), 1), ((301, 203), 2), ((1003, 805), 8), ((1701, 1603), 16)])
def test_a_reduced_photograph_keeps_its_grid(tmp_path, suffix, size, scale):
    picture = Image.new("RGB", size, (40, 0, 0))
    picture.paste("white", (64, 32, 160, 96))
    picture.save(tmp_path / f"a{suffix}", quality=100)
    photograph = read_photograph(tmp_path / f"a{suffix}", 100)
    frame = photograph.frame
    rows, columns = (np.argwhere(photograph.pixels[1].numpy() > 127) + np.array([frame.top, frame.left])).T
    assert (frame.shape, frame.scale) == (size[::-1], scale)
    assert [scale * px for px in (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)] == [64, 32, 160, 96]


def test_an_image_over_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(images, "MAX_PIXELS", 200 * 200)
    Image.new("RGB", (201, 200)).save(tmp_path / "a.png")
    with pytest.raises(InputError, match="too large: 201 x 200"):
        read_photograph(tmp_path / "a.png", 100)


def test_the_field_excludes_margins_and_text():
    pixels = ellipse((400, 700), (200, 420), (180, 180))[..., None] * np.array([120, 50, 20], np.uint8)
    pixels[10:30, 10:120] = 255
    pixels[370:385, 10:60] = (255, 255, 0)
    rows, columns = find_field(pixels)
    assert [rows.start, rows.stop, columns.start, columns.stop] == pytest.approx([20, 381, 240, 601], abs=4)


def test_a_dicom_photograph_gives_its_pixels_and_side(tmp_path):
    pixels = np.asarray(drawn_eye()[0])
    save_dicom(tmp_path / "a.dcm", pixels, ImageLaterality="L")
    save_dicom(tmp_path / "b.DCM", pixels.astype(np.uint16) * 16 + 7, bits=12)
    for name, side in {"a.dcm": "left", "b.DCM": None}.items():
        photograph = read_photograph(tmp_path / name, 640)
        assert np.array_equal(photograph.pixels.permute(1, 2, 0), pixels[find_field(pixels)])
        assert photograph.side == side


def test_a_real_infrared_dicom_is_refused(real_data):
    with pytest.raises(InputError, match="not a colour fundus photograph"):
        read_photograph(real_data / "fundus/samples/spectralis-infrared.dcm", 640)


@pytest.mark.parametrize(
    ("attributes", "doubt"),
    [
        ({"ImageLaterality": "L", "Laterality": "R"}, "ImageLaterality says left, Laterality says right"),
        ({"ImageLaterality": "B"}, "ImageLaterality says both"),
        ({"PixelSpacing": [0.01, 0.012]}, "not square"),
    ],
)
def test_a_doubtful_dicom_header_makes_the_row_review(tmp_path, photograph, attributes, doubt):
    save_dicom(tmp_path / "a.dcm", np.asarray(photograph), **attributes)
    (result,) = eyebundles.glaucoma(tmp_path / "a.dcm", tmp_path / "out", progress=False)
    assert (result.status, doubt in result.message, result.side_source != "header") == ("review", True, True)


def test_exif_that_breaks_off_before_its_orientation_is_a_doubt_and_no_warning(tmp_path, recwarn):
    (exif := Image.Exif())[274] = 3
    drawn_eye()[0].save(tmp_path / "a.jpg", exif=exif.tobytes()[:20])
    assert [(found.code, found.level) for found in read_photograph(tmp_path / "a.jpg", 640).findings] == [
        ("exif_damaged", "review")
    ]
    assert not recwarn


def test_a_stereo_jpeg_is_not_taken_for_one_photograph(tmp_path):
    picture = drawn_eye()[0]
    picture.save(path := tmp_path / "a.jpg", "MPO", save_all=True, append_images=[picture])
    assert read_photograph(path, 640).frame.shape == (600, 800)  # an extra frame of no stated kind
    with Image.open(path) as image:
        entries = [(entry["Size"], entry["DataOffset"]) for entry in image.mpinfo[0xB002]]
    content = path.read_bytes()
    for kind, entry in zip((0x030000, 0), entries, strict=True):
        content = content.replace(struct.pack("<3L", kind, *entry), struct.pack("<3L", 0x020002, *entry))
    path.write_bytes(content)
    with pytest.raises(InputError, match="holds 2 pages"):
        read_photograph(path, 640)
