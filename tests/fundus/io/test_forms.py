"""One real photograph, saved as clinics save it."""

import io

import numpy as np
import pydicom
import pytest
import SimpleITK
import tifffile
from PIL import Image, ImageDraw, ImageFont, ImageOps

import eyebundles
from helpers import save_dicom


def save_dicom_forms(folder, image):
    named = {"Manufacturer": "Maker", "ManufacturerModelName": "One", "PatientName": "Secret^Name"}
    save_dicom(folder / "IM0001", np.asarray(image), **named)
    save_dicom(folder / "12-of-16-bits.dcm", np.asarray(image).astype(np.uint16) << 4, 16)
    dataset = pydicom.dcmread(folder / "IM0001")
    image.save(encoded := io.BytesIO(), "JPEG", quality=92, subsampling=1)
    dataset.update(
        {"PixelData": pydicom.encaps.encapsulate([encoded.getvalue()]), "PhotometricInterpretation": "YBR_FULL_422"}
    )
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.JPEGBaseline8Bit
    dataset.save_as(folder / "ybr-jpeg.dcm")
    lossless = folder / "lossless.dcm"
    SimpleITK.WriteImage(
        SimpleITK.GetImageFromArray(np.asarray(image), isVector=True), lossless, True, compressor="JPEG"
    )
    assert pydicom.dcmread(lossless).file_meta.TransferSyntaxUID == pydicom.uid.JPEGLosslessSV1


@pytest.fixture(scope="module")
def results(tmp_path_factory, photograph):
    folder, image = tmp_path_factory.mktemp("forms"), photograph.crop((0, 0, 1410, 1410))
    lettered, turned = ImageOps.expand(image, (300, 0)), Image.Exif()
    ImageDraw.Draw(lettered).multiline_text((10, 10), "NAME 1950\nID 12345", "yellow", ImageFont.load_default(60))
    turned.update({274: 6, 271: "Maker", 272: "Two"})
    forms = {
        "plain.bmp": image,
        "lossy.WebP": image,
        "cmyk.JPEG": image.convert("CMYK"),
        "alpha.tif": image.convert("RGBA"),
        "dithered.png": image.convert("P"),
        "posterised.png": image.quantize(256),
        "small.jpg": image.resize((800, 800)),
        "large.jpg": image.resize((3500, 3500)),
        "white-margin.bmp": ImageOps.expand(image, 300, "white"),
        "clipped.bmp": image.crop((0, 160, 1410, 1250)),
        "lettered.bmp": lettered,
    }
    for name, form in forms.items():
        form.save(folder / name, quality=92)
    image.rotate(90).save(folder / "turned.jpg", exif=turned, quality=92)
    deep = np.asarray(image).astype(np.uint16)
    tifffile.imwrite(folder / "10-of-16-bits.tif", deep << 2, photometric="rgb")
    tifffile.imwrite(folder / "planar.tif", np.moveaxis(deep * 257, 2, 0), photometric="rgb", planarconfig="separate")
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(deep << 4, isVector=True), folder / "12-of-16-bits.png")
    save_dicom_forms(folder, image)
    return {result.source.name: result for result in eyebundles.glaucoma(folder, folder / "out", progress=False)}


def test_every_form_gives_the_same_cdr(results):
    assert len(results) == 19
    for name in results.keys() - {"posterised.png"}:
        assert results[name].vertical_cdr == pytest.approx(results["plain.bmp"].vertical_cdr, abs=0.02), name
        assert results[name].status == "ok" or name == "dithered.png", name


def test_a_palette_that_merges_cup_and_rim_is_for_review(results):
    assert (results["posterised.png"].status, "too few colours" in results["posterised.png"].message) == (
        "review",
        True,
    )


def test_rows_carry_the_device_and_nothing_names_the_patient(results):
    assert [results[name].device for name in ("IM0001", "turned.jpg", "plain.bmp")] == ["Maker One", "Maker Two", None]
    files = [path for path in results["IM0001"].mask.parents[1].rglob("*") if path.is_file()]
    assert not [path for path in files if b"Secret" in path.read_bytes()]
