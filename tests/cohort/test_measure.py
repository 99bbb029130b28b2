import shutil
from dataclasses import replace
from pathlib import Path

import nibabel
import numpy as np
import pytest
from PIL import Image

import eyebundles
from eyebundles.bundle import DRUSEN, run_configs
from eyebundles.cli import main
from eyebundles.oct.phantom import Dome, make_phantom
from helpers import drawn_eye, ellipse, monai_run, read_table


@pytest.fixture(autouse=True)
def working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("graded").mkdir()


@pytest.fixture
def photographs():
    for name in "ab":
        drawn_eye()[0].save(f"{name}.jpg")
    Image.new("RGB", (800, 600), (165, 75, 40)).save("c.jpg")
    Path("eyes.csv").write_text("image,patient,side,Visit\na.jpg,007,R,1\nb.jpg,007,L,1\nc.jpg,8,L,2")
    return eyebundles.glaucoma("eyes.csv", "run", progress=False)


def draw(path, cup_radius):
    disc, cup = (ellipse((600, 800), (330, 250), (radius, radius)) for radius in (49.9, cup_radius))
    Image.fromarray(disc.astype(np.uint8) + cup).save(path)


def test_corrected_masks_give_the_same_table_and_the_run_stays(photographs):
    a, b, c = photographs
    table = Path("run/results.csv").read_bytes()
    assert eyebundles.measure("run", "same", progress=False) == photographs
    draw(a.mask, 39.9)
    draw("graded/mine.png", 19.9)
    Path("graded.csv").write_text("image,mask\nc.jpg,graded/mine.png")
    assert main(["measure", "run", "--corrections", "graded.csv", "-o", "out"]) == 0
    new_a, new_b, new_c = eyebundles.measure("run", "out", corrections="graded.csv", progress=False)
    assert (new_a.outlines, new_b.outlines, new_c.outlines) == ("corrected", "automatic", "corrected")
    assert (new_a.vertical_cdr, new_c.vertical_cdr) == (79 / 99, 39 / 99)
    assert (new_a.glaucoma_probability, new_a.side, new_a.own_columns) == (
        a.glaucoma_probability,
        "right",
        {"Visit": "1"},
    )
    assert new_b == replace(b, cdr_asymmetry=abs(79 / 99 - b.vertical_cdr), message=new_b.message)
    assert (c.status, new_c.status, new_c.glaucoma_probability, new_c.side) == ("failed", "ok", None, "left")
    assert list(read_table(Path("out/results.csv"))[0]) == list(read_table(Path("run/results.csv"))[0])
    assert Path("run/results.csv").read_bytes() == table


def test_a_mask_saved_again_gives_the_same_measures_and_a_bad_one_fails_alone(photographs):
    a, b, _ = photographs
    Image.open(a.mask).save(Path("graded", a.mask.name).with_suffix(".tif"))
    Image.new("L", (80, 60)).save(Path("graded", b.mask.name))
    new_a, new_b, _ = eyebundles.measure("run", "out", corrections="graded", progress=False)
    files = {name: getattr(new_a, name) for name in ("mask", "overlay", "rim_profile", "message", "status")}
    assert new_a == replace(a, outlines="corrected", cdr_asymmetry=None, **files)
    assert (new_b.status, new_b.vertical_cdr) == ("failed", None)
    assert "the corrected mask is 80 x 60" in new_b.message


def test_what_cannot_be_matched_is_an_error(photographs):
    draw("graded/mine.png", 20)
    for run, output, message in (
        ("run", "out", "name of no mask"),
        ("graded", "out", "finished run"),
        ("run", "run", "another output"),
    ):
        with pytest.raises(eyebundles.InputError, match=message):
            eyebundles.measure(run, output, corrections="graded")
    assert not Path("out").exists()


def test_corrected_surfaces_and_label_volumes_use_the_runs_own_settings():
    domes = [Dome(1000, 0, 400, 80), Dome(-1000, 0, 400, 80)]
    phantom = make_phantom((9, 256, 384), (11.5, 3.9, 125), domes=domes)
    for name in "abc":
        nibabel.save(nibabel.Nifti1Image(phantom.voxels.T, np.eye(4)), f"{name}.nii")
    Path("eyes.csv").write_text("image,side,fovea_ascan,fovea_bscan\na.nii,R,190,4\nb.nii\nc.nii")
    settings = {"dataset_dir": Path("eyes.csv"), "output_dir": Path("run"), "spacing": [11.5, 3.9, 125]}
    a, b, c = (
        run_configs(DRUSEN, "inference", **settings, **{"rule#foot_height_um": 1}).get_parsed_content("results").rows
    )

    np.savez(Path("graded", a["surfaces"].name), rpe=phantom.surfaces.rpe, bm=phantom.surfaces.bm)
    image = nibabel.load(b["mask"])
    labels = np.asarray(image.dataobj).copy()
    labels[192:][labels[192:] == 3] = 0
    nibabel.save(nibabel.Nifti1Image(labels, None, image.header), b["mask"])
    shutil.copy(c["mask"], "graded")
    run = monai_run(DRUSEN, "inference", "measure", dataset_dir="run", output_dir="out", corrections="graded")
    assert run.returncode == 0, run.stderr
    new_a, new_b, new_c = read_table(Path("out/results.csv"))

    assert [row["outlines"] for row in (new_a, new_b, new_c)] == ["corrected", "corrected", "automatic"]
    true_heights = (phantom.surfaces.bm - phantom.surfaces.rpe) * 3.9 - 15
    assert float(new_a["drusen_area_mm2"]) == pytest.approx((true_heights > 1).sum() * 11.5 * 125 / 1e6, rel=1e-4)
    assert float(new_a["drusen_volume_mm3"]) == pytest.approx(phantom.drusen_volume_mm3, rel=0.02)
    assert (new_a["side"], new_a["fovea_source"], new_a["fovea_ascan"]) == ("right", "given", "190")
    assert float(new_a["thickness_um"]) == pytest.approx(a["thickness_um"], rel=0.02)
    before, after = (np.load(path)["drusen_height"] for path in (b["surfaces"], Path("out", new_b["surfaces"])))
    assert np.array_equal(after[:, :192], before[:, :192])
    assert not np.nansum(after[:, 192:])


def test_a_correction_outlives_a_recomputation_and_a_move_but_not_another_photograph(photographs):
    a, b, _ = photographs
    draw(a.mask, 39.9)
    draw(b.mask, 39.9)
    Path("a.jpg").touch()
    assert eyebundles.glaucoma("eyes.csv", "run", progress=False)[0].mask != a.mask
    drawn_eye(0.7)[0].save("b.jpg")
    shutil.move("run", "graded/back")
    new_a, new_b, _ = eyebundles.measure("graded/back", "out", progress=False)
    assert (new_a.source, new_a.vertical_cdr) == (a.source, 79 / 99)
    assert (new_b.status, "has changed since the run" in new_b.message) == ("failed", True)
    with pytest.raises(eyebundles.InputError, match="give the automatic run, back"):
        eyebundles.measure("out", "again")


def test_a_correction_does_not_settle_a_disputed_side(photograph):
    photograph.save("a.jpg", quality=95)
    Path("eyes.csv").write_text("image,side\na.jpg,right")
    (automatic,) = eyebundles.glaucoma("eyes.csv", "run", progress=False)
    Image.open(automatic.mask).save(automatic.mask, compress_level=1)
    (corrected,) = eyebundles.measure("run", "out", progress=False)
    assert (corrected.outlines, corrected.status) == ("corrected", "review")
    assert "the list says right eye, the image left" in corrected.message


def test_corrected_lines_are_checked_too():
    phantom = make_phantom((3, 256, 384), (11.5, 3.9, 500))
    phantom.save("a.nii")
    (automatic,) = eyebundles.drusen("a.nii", "run", progress=False)
    np.savez(automatic.surfaces, rpe=phantom.surfaces.rpe - 70, bm=phantom.surfaces.bm)
    (corrected,) = eyebundles.measure("run", "out", progress=False)
    assert (corrected.status, "no ILM" in corrected.message, "very tall" in corrected.message) == ("review", True, True)
