import numpy as np
import pytest
from PIL import ExifTags, Image, ImageDraw, ImageFilter, ImageOps
from skimage import data

import eyebundles
from helpers import dice, drawn_eye, read_table, save_dicom


def analyse(folder, pictures, **options):
    """Saves `{name: picture or (picture, save options)}` and returns the results by name."""
    (folder / "in").mkdir(parents=True)
    for name, picture in pictures.items():
        picture, saving = picture if isinstance(picture, tuple) else (picture, {})
        picture.save(folder / "in" / name, **saving)
    results = eyebundles.glaucoma(folder / "in", folder / "out", progress=False, **options)
    return {result.source.name: result for result in results}


def mask_of(result):
    return np.asarray(Image.open(result.mask))


def test_drawn_eyes_give_their_known_geometry(tmp_path):
    eyes = {0.4: drawn_eye(0.4, (330, 250)), 0.6: drawn_eye(0.6, (210, 560)), 0.8: drawn_eye(0.8, (400, 420))}
    results = analyse(tmp_path, {f"{cdr}.png": picture for cdr, (picture, _) in eyes.items()})
    for cdr, (_, truth) in eyes.items():
        result = results[f"{cdr}.png"]
        assert dice(mask_of(result) > 0, truth > 0) > 0.96
        assert dice(mask_of(result) == 2, truth == 2) > 0.6 + 0.35 * cdr  # the vessels beside a cup count as cup
        assert result.vertical_cdr == pytest.approx(cdr, abs=0.08)
        assert result.vertical_cdr == (mask_of(result) == 2).sum(0).max() / (mask_of(result) > 0).sum(0).max()
    assert results["0.8.png"].glaucoma_probability > results["0.4.png"].glaucoma_probability


def test_one_photograph_in_any_form_gives_one_result(tmp_path, photograph):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    wide = ImageOps.expand(photograph, (500, 60, 130, 0))
    ImageDraw.Draw(wide).text((20, 20), "OS 45 deg", "white", font_size=60)
    outside = Image.fromarray(np.asarray(photograph).max(2) < 25)
    white, clear = photograph.copy(), photograph.convert("RGBA")
    white.paste("white", mask=outside)
    clear.paste((0, 0, 255, 0), mask=outside)
    forms = {
        "clean.png": photograph,
        "rotated.JPG": (photograph.transpose(Image.Transpose.ROTATE_90), {"exif": exif, "quality": 95}),
        "cmyk.tif": photograph.convert("CMYK"),
        "clear.png": clear,
        "white.bmp": white,
        "wide.jpeg": (wide, {"quality": 95}),
        "mirrored.webp": (ImageOps.mirror(photograph), {"quality": 95}),
        "small.png": photograph.resize((800, 800)),
        "large.jpg": (photograph.resize((3301, 3301)), {"quality": 95}),
    }
    restore = {"wide.jpeg": lambda mask: mask.crop((500, 60, 1911, 1471)), "mirrored.webp": ImageOps.mirror}
    results = analyse(tmp_path, forms)
    clean = results["clean.png"]
    assert clean.glaucoma_probability < 0.5  # published as a normal eye
    assert Image.open(results["wide.jpeg"].mask).size == wide.size
    for name, result in results.items():
        mask = restore.get(name, lambda mask: mask)(Image.open(result.mask))
        assert result.status == "ok", name
        assert (
            dice(np.asarray(mask.resize(photograph.size, Image.Resampling.NEAREST)) > 0, mask_of(clean) > 0) > 0.97
        ), name
        assert result.vertical_cdr == pytest.approx(clean.vertical_cdr, abs=0.02), name


def test_what_is_no_colour_photograph_of_a_disc_gets_no_number(tmp_path, photograph, phantom):
    pictures = {
        "black.png": Image.new("RGB", (500, 400)),
        "orange.png": Image.new("RGB", (500, 400), (200, 90, 40)),
        "noise.png": Image.fromarray(np.random.default_rng(0).integers(0, 256, (400, 400, 3), np.uint8)),
        "grey.jpg": photograph.convert("L"),
        "bscan.png": Image.fromarray(phantom.voxels[0]),
        "macula.png": photograph.crop((480, 250, 1250, 1100)),
        **{
            f"{name}.png": Image.fromarray(getattr(data, name)())
            for name in ("astronaut", "chelsea", "coffee", "rocket")
        },
    }
    for name, result in analyse(tmp_path, pictures).items():
        assert (result.status, result.vertical_cdr, result.glaucoma_probability, result.mask) == (
            "failed",
            None,
            None,
            None,
        ), name
        assert "colour fundus photograph" in result.message or "no optic disc" in result.message


def test_a_doubtful_disc_is_never_ok(tmp_path, photograph):
    both = Image.fromarray(np.hstack([photograph, ImageOps.mirror(photograph)]))
    pictures = {
        "cut.png": photograph.crop((215, 0, 1411, 1411)),
        "blurred.png": photograph.filter(ImageFilter.GaussianBlur(18)),
        "both-eyes.png": both,
        "two-drawn-eyes.png": Image.fromarray(np.hstack([drawn_eye(0.4)[0], np.asarray(drawn_eye(0.8)[0]) // 3])),
        "sideways.png": photograph.transpose(Image.Transpose.ROTATE_90),
        "thumbnail.png": photograph.resize((160, 160)),
    }
    for name, result in analyse(tmp_path, pictures).items():
        assert result.status != "ok", name
        assert result.message


@pytest.mark.parametrize(
    "options",
    [
        {"device": "cpu", "precision": "bfloat16"},
        pytest.param({"device": "cuda"}, marks=pytest.mark.cuda),
    ],
)
def test_the_fast_paths_agree_with_float32(tmp_path, photograph, options):
    exact = analyse(tmp_path / "exact", {"a.bmp": photograph}, device="cpu", precision="float32")["a.bmp"]
    fast = analyse(tmp_path / "fast", {"a.bmp": photograph}, **options)["a.bmp"]
    assert fast.vertical_cdr == pytest.approx(exact.vertical_cdr, abs=0.01)
    assert fast.glaucoma_probability == pytest.approx(exact.glaucoma_probability, abs=0.01)


def test_a_list_gives_sides_and_asymmetry_and_a_wrong_side_is_doubted(tmp_path, photograph):
    photograph.save(tmp_path / "left.bmp")  # published as a left eye
    ImageOps.mirror(photograph).save(tmp_path / "right.bmp")
    save_dicom(tmp_path / "wrong.dcm", np.asarray(photograph), ImageLaterality="R", PatientName="Secret")
    drawn_eye(0.8)[0].save(tmp_path / "drawn.png")
    rows = [
        "image,patient,side",
        "left.bmp,007,OS",
        "drawn.png,007,OD",
        "right.bmp,=1+1,",
        "wrong.dcm,,",
        "gone.jpg,9,",
    ]
    (tmp_path / "eyes.csv").write_text("\n".join(rows))
    left, drawn, right, wrong, gone = eyebundles.glaucoma(tmp_path / "eyes.csv", tmp_path / "out")
    assert [(eye.side, eye.side_source) for eye in (left, right, wrong, gone)] == [
        ("left", "list"),
        ("right", "image"),
        ("right", "header"),
        (None, None),
    ]
    assert (left.status, wrong.status, gone.status, gone.patient) == ("ok", "review", "failed", "9")
    assert wrong.message == "the header says right eye, the image left"
    assert left.cdr_asymmetry == drawn.cdr_asymmetry == drawn.vertical_cdr - left.vertical_cdr
    assert right.rim_nasal_px == pytest.approx(left.rim_nasal_px, abs=2)
    assert (left.refer, drawn.refer) == (False, True)

    table = read_table(tmp_path / "out/results.csv")
    assert [row["patient"] for row in table] == ["007", "007", "'=1+1", "", "9"]
    assert float(table[0]["cdr_asymmetry"]) == pytest.approx(left.cdr_asymmetry, abs=1e-5)
    ratios = [float(ray["rim_px"]) / float(ray["disc_diameter_px"]) for ray in read_table(left.rim_profile)]
    assert min(ratios) == pytest.approx(left.rim_to_disc_ratio)
    rows, columns = np.nonzero(mask_of(left))
    assert (left.disc_x_px, left.disc_y_px) == pytest.approx((columns.mean(), rows.mean()))
