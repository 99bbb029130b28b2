import dataclasses
import gc
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nibabel
import numpy as np
import pytest
import torch
from PIL import Image

import eyebundles
from eyebundles import DrusenModel, GlaucomaModel, InputError, Surfaces, make_phantom
from helpers import drawn_eye, read_table

SPACING = (11.5, 3.9, 100)


@pytest.fixture(scope="module")
def glaucoma():
    return GlaucomaModel.load(precision="float32")


@pytest.fixture(scope="module")
def drusen():
    return DrusenModel.load(precision="float32")


@pytest.fixture(autouse=True)
def working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_photograph_in_any_form_gives_the_row_of_a_run(glaucoma, photograph):
    photograph = photograph.reduce(2)
    photograph.save("a.png", compress_level=1)
    pixels, exif = np.asarray(photograph), Image.Exif()
    exif[0x0112] = 6
    photograph.rotate(90).save("turned.png", exif=exif, compress_level=1)
    forms = [
        "a.png",
        Path("a.png"),
        photograph,
        Image.open("turned.png"),
        pixels,
        pixels / 254.99,
        torch.tensor(pixels),
    ]
    forms += [pixels.astype(np.uint16) << 4, pixels.astype(float), np.asarray(photograph.convert("RGBA"))]
    results = [glaucoma.predict(form) for form in forms]
    assert sorted(path.name for path in Path().iterdir()) == ["a.png", "turned.png"]
    (row,) = eyebundles.glaucoma("a.png", "out", precision="float32", progress=False)
    for eye in results:
        assert eye.measures() == pytest.approx(row.measures(), abs=1e-4)
        assert (eye.status, eye.model_version) == ("ok", row.model_version)
        assert np.array_equal(eye.mask, Image.open(row.mask))
    assert np.abs(np.asarray(results[0].plot(), int) - Image.open(row.overlay)).mean() < 2


def test_a_pictures_own_pixels_are_left_alone(glaucoma, photograph):
    photograph.save("a.jpg")
    picture, pixels = Image.open("a.jpg"), np.array(photograph)
    glaucoma.predict([picture, pixels])
    assert (picture.size, np.array_equal(pixels, photograph)) == (photograph.size, True)


def test_many_keep_their_order_and_a_bad_one_fails_alone(glaucoma):
    cdrs = [0.65, 0.8, 0.5] * 3
    eyes = [np.asarray(drawn_eye(cdr)[0]) for cdr in cdrs[:3]] * 3
    results = glaucoma.predict(iter([*eyes, eyes[0].transpose(2, 0, 1), "missing.jpg", eyes[0][..., ::-1]]))
    assert [eye.vertical_cdr for eye in results[:9]] == pytest.approx(cdrs, abs=0.07)
    assert [eye.findings[0].code for eye in results[9:]] == ["not_a_photograph", "unreadable", "not_a_photograph"]
    assert {(eye.status, eye.vertical_cdr, eye.mask) for eye in results[9:]} == {("failed", None, None)}
    assert (len(glaucoma.predict(np.stack(eyes[:2]))), glaucoma.predict([])) == (2, [])
    with pytest.raises(InputError, match="no outline"):
        results[-1].plot()


def test_findings_have_codes_apart_from_notes_and_the_table_carries_both(glaucoma, drusen, photograph, phantom):
    eye = glaucoma.predict(photograph, side="OD")
    assert (eye.status, eye.side, [found.code for found in eye.findings]) == ("review", "right", ["side_disputed"])
    with pytest.raises(dataclasses.FrozenInstanceError):
        eye.vertical_cdr = 0
    with pytest.raises(InputError, match="side is 'up'"):
        glaucoma.predict(photograph, side="up")
    scan = drusen.predict(phantom.voxels[:3])
    assert [found.code for found in scan.findings] == ["no_spacing"]
    assert [found.code for found in scan.notes] == ["no_depth_spacing", "no_ascan_spacing"]
    nibabel.save(nibabel.Nifti1Image(phantom.voxels[:3].T, np.eye(4)), "a.nii")
    eyebundles.drusen("a.nii", "out", progress=False)
    (row,) = read_table(Path("out/results.csv"))
    assert (row["finding_codes"], row["note_codes"]) == ("no_spacing", "no_depth_spacing no_ascan_spacing")
    assert row["message"] == scan.message


def test_a_scan_in_any_form_gives_the_row_of_a_run(drusen):
    phantom = make_phantom((4, 256, 384), (11.5, 3.9, 500))
    phantom.save("a.nii")
    Path("stack").mkdir()
    for number, bscan in enumerate(phantom.voxels):
        Image.fromarray(bscan).save(f"stack/{number}.png")
    given = {"side": "left", "first_bscan": "superior", "fovea": (190, 1.5)}
    (row,) = eyebundles.drusen("a.nii", "out", precision="float32", progress=False, **given)
    scans = drusen.predict(["a.nii", "stack", phantom.voxels], spacing=np.array([11.5, 3.9, 500]), **given)
    for scan in scans:
        for name, value in row.measures().items():
            assert getattr(scan, name) == (pytest.approx(value, rel=1e-4) if isinstance(value, float) else value)
        np.testing.assert_allclose(scan.surfaces.bm, np.load(row.surfaces)["bm"], atol=1e-3)
        assert np.array_equal(scan.mask.T, nibabel.load(row.mask).dataobj)
        assert [region["region"] for region in scan.regions] == [line["region"] for line in read_table(row.regions)]
    assert scan.plot(0).size == scan.plot().size == Image.open(row.overlay).size
    alone = drusen.predict([phantom.voxels[1], Image.open("stack/1.png")], spacing=(11.5, 3.9))
    assert [(one.bscans, one.drusen_volume_mm3) for one in alone] == [(1, None)] * 2
    np.testing.assert_allclose(alone[1].surfaces.bm[0], scan.surfaces.bm[1], atol=1e-2)


def test_a_models_settings_hold_for_each_call_unless_it_gives_its_own(phantom):
    model = DrusenModel.load(spacing=list(SPACING), **{"rule#min_height_um": 500})
    scan, other = model.predict(phantom.voxels[:3]), model.predict(phantom.voxels[:3], spacing=(11.5, 3.9, 200))
    assert (scan.bscan_spacing_um, other.bscan_spacing_um, scan.drusen_volume_mm3) == (100, 200, 0)
    state = torch.get_rng_state()
    assert DrusenModel.load(batch_size=2).predict(phantom.voxels[0], scan_in_file=2).status == "failed"
    assert torch.get_rng_state().equal(state)
    with pytest.raises(InputError, match="did you mean spacing"):
        DrusenModel.load(spaceing=3.9)


def test_own_outlines_are_measured_without_the_network(glaucoma, drusen, phantom):
    picture, mask = drawn_eye(0.6)
    eye = glaucoma.measure(picture, mask, side="left")
    assert (eye.vertical_cdr, eye.disc_x_px, eye.glaucoma_probability, eye.status) == (61 / 101, 250, None, "ok")
    assert glaucoma.measure(picture, Image.fromarray(mask), side="left") == eye
    assert glaucoma.measure(picture, mask.T).status == glaucoma.measure(picture, mask * 100).status == "failed"
    scan = drusen.measure(phantom.voxels, phantom.surfaces, spacing=SPACING)
    assert scan.drusen_volume_mm3 == pytest.approx(phantom.drusen_volume_mm3, rel=0.03)
    assert drusen.measure(phantom.voxels, Surfaces.absent((3, 3))).status == "failed"


def test_threads_share_a_model_and_the_process_is_left_as_it_was(glaucoma):
    eyes = [drawn_eye(cdr)[0] for cdr in (0.3, 0.5, 0.8)]
    before = torch.get_num_threads(), gc.isenabled(), gc.get_freeze_count(), torch.is_grad_enabled()
    alone = [glaucoma.predict(eye).vertical_cdr for eye in eyes]
    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(glaucoma.predict, [eyes * 3] * 3))
    assert [[eye.vertical_cdr for eye in results] for results in together] == [alone * 3] * 3
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(torch.get_num_threads).result() == before[0]
    assert (torch.get_num_threads(), gc.isenabled(), gc.get_freeze_count(), torch.is_grad_enabled()) == before


def test_a_call_from_python_leaves_the_allocator_alone(monkeypatch):
    monkeypatch.setattr("eyebundles.core.memory.ctypes.CDLL", lambda _: pytest.fail("the allocator was tuned"))
    drawn_eye()[0].save("a.jpg")
    assert eyebundles.glaucoma("a.jpg", "out", progress=False)[0].vertical_cdr


def test_importing_the_package_does_not_import_torch():
    program = "import sys, eyebundles.cli; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


def test_the_manual_lists_exactly_the_codes_that_the_source_has():
    source = "".join(path.read_text() for path in Path(eyebundles.__file__).parent.rglob("*.py"))
    codes = set(re.findall(r'(?:\b(?:doubt|note|failure)\(\s*|code=|code: str = )"(\w+)"', source))
    page = (Path(__file__).parents[1] / "docs/reference/findings.md").read_text()
    assert set(re.findall(r"(?m)^\| `(\w+)` \|", page)) - {"ok", "review", "failed", "note"} == codes | {
        "order_disputed"
    }
