import numpy as np
import pytest
from PIL import Image

from eyebundles import images
from eyebundles.errors import InputError
from eyebundles.fundus.field import find_field
from eyebundles.fundus.reading import read_photograph
from helpers import drawn_eye, ellipse, save_dicom


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
@pytest.mark.parametrize(("size", "scale"), [((300, 199), 1), ((301, 203), 2), ((1003, 805), 8), ((1701, 1603), 16)])
def test_a_reduced_photograph_keeps_its_grid(tmp_path, suffix, size, scale):
    picture = Image.new("RGB", size)
    picture.paste("white", (64, 32, 160, 96))
    picture.save(tmp_path / f"a{suffix}", quality=100)
    pixels, frame, *_ = read_photograph(tmp_path / f"a{suffix}", 100)
    rows, columns = np.nonzero(pixels[..., 1] > 127)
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
        assert np.array_equal(photograph.pixels, pixels)
        assert photograph.side == side


def test_a_real_infrared_dicom_is_refused(real_data):
    with pytest.raises(InputError, match="not a colour fundus photograph"):
        read_photograph(real_data / "fundus/samples/spectralis-infrared.dcm", 640)
