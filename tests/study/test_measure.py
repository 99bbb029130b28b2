import json
import shutil
from dataclasses import replace
from pathlib import Path

import nibabel
import numpy as np
import pytest
import SimpleITK
from PIL import Image

import eyebundles
from eyebundles.cli import main
from eyebundles.core.bundle import DRUSEN, run_configs
from eyebundles.oct.phantom import Dome, make_phantom
from helpers import drawn_eye, ellipse, monai_run, read_table, save_segments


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
    files = {
        name: getattr(new_a, name) for name in ("mask", "overlay", "rim_profile", "message", "status", "note_codes")
    }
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
    a.overlay.unlink()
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


def measured(run="run", **options):
    return eyebundles.measure(run, "out", progress=False, **options)


def unused():
    return json.loads(Path("out/run.json").read_text())["unused_corrections"]


@pytest.mark.parametrize("lost", [[".eyebundles"], [".*"], [".eyebundles", "eyebundles-journal"]])
def test_a_correction_outlives_a_partial_copy_of_the_run(photographs, lost):
    draw(photographs[0].mask, 39.9)
    shutil.copytree("run", "copy", ignore=shutil.ignore_patterns(*lost))
    eyebundles.glaucoma("eyes.csv", "copy", progress=False)
    assert Path("copy/mask", photographs[0].mask.name).read_bytes() == photographs[0].mask.read_bytes()
    a, b, _ = measured("copy")
    assert (a.vertical_cdr, a.outlines, b.outlines) == (79 / 99, "corrected", "automatic")


def test_a_correction_follows_its_photograph_through_a_new_name():
    for name, cdr in (("a", 0.4), ("b", 0.6)):
        drawn_eye(cdr)[0].save(f"{name}.jpg")
    a, _ = eyebundles.glaucoma(["a.jpg", "b.jpg"], "run", progress=False)
    draw(a.mask, 39.9)
    Path("a.jpg").rename("c.jpg")
    Path("b.jpg").rename("a.jpg")
    eyebundles.glaucoma(["a.jpg", "c.jpg"], "run", progress=False)
    former_b, former_a = measured()
    assert (former_b.outlines, former_a.vertical_cdr, unused()) == ("automatic", 79 / 99, {})
    shutil.copy("a.jpg", "graded/copy.jpg")
    draw("graded/mine.png", 19.9)
    Path("graded/list.csv").write_text("image,mask\ncopy.jpg,mine.png")
    assert "another input had this name before" in measured(corrections="graded/list.csv")[0].message
    Path("graded/mine.png").rename(Path("graded", former_b.mask.name))
    Path("graded/list.csv").write_text(f"image,mask\ncopy.jpg,{former_b.mask.name}")
    assert measured(corrections="graded/list.csv")[0].vertical_cdr == 39 / 99


@pytest.fixture
def good_photograph(photograph):
    photograph.save("a.jpg", quality=95)
    (automatic,) = eyebundles.glaucoma("a.jpg", "run", progress=False)
    assert automatic.status == "ok"
    return automatic


def test_a_correction_that_cannot_be_used_is_named_and_its_row_is_not_ok(good_photograph, photograph, caplog):
    mask = Image.open(good_photograph.mask).copy()
    mask.save(lossy := Path("graded", good_photograph.mask.with_suffix(".jpg").name))
    (row,) = measured(corrections="graded")
    assert (row.status, row.outlines, list(unused())) == ("review", "automatic", [f"../{lossy}"])
    assert f"{lossy.name} was not used: its format is not read" in row.message
    assert lossy.name in caplog.text

    mask.save(good_photograph.mask, compress_level=1)
    (row,) = measured(corrections="graded")
    assert (row.status, row.outlines, len(unused())) == ("ok", "corrected", 1)

    mask.save(row.mask, compress_level=2)
    assert "edited in the output of measure" in measured()[0].message

    row.mask.unlink()
    photograph.save("a.jpg", quality=96)
    eyebundles.glaucoma("a.jpg", "run", progress=False)
    (row,) = measured()
    assert (row.status, row.outlines, "its input has changed" in row.message) == ("review", "automatic", True)


def test_a_copy_of_the_whole_run_can_be_the_corrections(photographs):
    shutil.copytree("run", "graded/run")
    draw(Path("graded/run/mask", photographs[1].mask.name), 39.9)
    assert [row.outlines for row in measured(corrections="graded")] == ["automatic", "corrected", None]
    assert unused() == {}


def test_a_list_gives_regions_and_the_graders_columns(photographs):
    for name, radius in (("disc", 49.9), ("cup", 29.9)):
        Image.fromarray(ellipse((600, 800), (330, 250), (radius, radius))).save(f"{name}.png")
    Path("graded.csv").write_text("image,disc,cup,Grader\na.jpg,disc.png,cup.png,AB\nb.jpg,,cup.png,CD\nc.jpg,,,EF")
    a, b, c = measured(corrections="graded.csv")
    assert (a.vertical_cdr, b.cup_height_px, b.disc_area_px) == (59 / 99, 59, photographs[1].disc_area_px)
    assert "the disc is the automatic one" in b.message
    assert [row["Grader"] for row in read_table(Path("out/results.csv"))] == ["AB", "CD", "EF"]
    assert c.own_columns == {"Visit": "2", "Grader": "EF"}
    Path("graded.csv").write_text("image,outline\na.jpg,disc.png")
    with pytest.raises(eyebundles.InputError, match="names no correction"):
        measured(corrections="graded.csv")


def test_a_corrected_side_turns_the_rim_and_is_checked(good_photograph):
    Path("graded.csv").write_text("image,side\na.jpg,right")
    (row,) = measured(corrections="graded.csv")
    assert (row.side, row.status, row.outlines) == ("right", "review", "automatic")
    assert (row.rim_nasal_px, row.vertical_cdr) == (good_photograph.rim_temporal_px, good_photograph.vertical_cdr)


def test_a_photograph_is_corrected_in_slicer(photographs):
    a, b, _ = photographs
    disc, cup = (ellipse((600, 800), (330, 250), (radius, radius))[None] for radius in (49.9, 29.9))
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(disc.astype(np.uint8) + cup), f"graded/{a.mask.stem}-label.nrrd")
    save_segments(b.mask.with_suffix(".seg.nrrd"), {"Optic cup": cup, "Disc": disc}, cropped=True)
    new_a, new_b, _ = measured(corrections="graded")
    assert new_a.mask.read_bytes() == new_b.mask.read_bytes()
    assert (new_b.vertical_cdr, new_b.disc_x_px, new_b.disc_y_px) == (59 / 99, 250, 330)
    save_segments(b.mask.with_suffix(".seg.nrrd"), {"vessels": cup, "disc": disc})
    assert "holds the segment 'vessels'" in measured()[1].message


@pytest.mark.parametrize("centre", [(300, 160), (304, 296)], ids=["aside", "central"])
def test_a_turned_mask_is_not_ok_and_a_redrawn_one_is_not_doubted(centre):
    picture, truth = drawn_eye(centre=centre, shape=(600, 600))
    picture.save("a.png")
    (automatic,) = eyebundles.glaucoma("a.png", "run", progress=False)
    mask = np.asarray(Image.open(automatic.mask))
    for labels, is_doubted in ((mask.T, True), (mask[::-1, ::-1], True), (truth, False)):
        Image.fromarray(labels).save(automatic.mask)
        assert ("may be transposed" in measured()[0].message) == is_doubted


@pytest.fixture
def scan():
    make_phantom((9, 256, 384), (11.5, 3.9, 125), domes=[Dome(1000, 0, 400, 80)]).save("a.nii")
    return eyebundles.drusen("a.nii", "run", progress=False)[0]


def test_a_list_corrects_the_fovea_and_no_spacing(scan):
    Path("graded.csv").write_text("image,fovea_ascan,fovea_bscan,side,grader\na.nii,278,4,L,AB")
    (row,) = measured(corrections="graded.csv")
    (expected,) = eyebundles.drusen("a.nii", "given", fovea=(278, 4), side="left", progress=False)
    assert (row.fovea_ascan, row.fovea_source, row.side, row.own_columns["grader"]) == (278, "given", "left", "AB")
    assert (row.status, row.regions.read_text()) == (expected.status, expected.regions.read_text())
    Path("graded.csv").write_text("image,side,bscan_spacing_um\na.nii,,250")
    (row,) = measured(corrections="graded.csv")
    assert (row.status, row.bscan_spacing_um, list(unused())) == ("review", 125, ["../graded.csv, line 2"])


@pytest.mark.parametrize("form", ["label map", "bare array", "reversed slices", "cropped segments"])
def test_a_scan_is_corrected_in_slicer(scan, form):
    image = SimpleITK.ReadImage(scan.mask)
    image[:, :, :4] = SimpleITK.ChangeLabel(image[:, :, :4], {3: 2})
    SimpleITK.WriteImage(image, nifti := Path("graded", scan.mask.name))
    (expected,) = measured(corrections="graded")
    nifti.unlink()
    labels, path = SimpleITK.GetArrayFromImage(image), Path("graded", scan.surfaces.stem + ".seg.nrrd")
    if form == "cropped segments":
        save_segments(path, {"Drusen": labels == 3, "Segment_1": labels == 1, "RPE": labels == 2}, cropped=True)
    else:
        forms = {"label map": image, "bare array": SimpleITK.GetImageFromArray(labels)}
        SimpleITK.WriteImage(forms.get(form) or image[:, :, ::-1], path)
    (row,) = measured(corrections="graded")
    assert row.surfaces.read_bytes() == expected.surfaces.read_bytes()
    assert (row.outlines, row.status) == ("corrected", expected.status)
    assert row.drusen_volume_mm3 < 0.8 * scan.drusen_volume_mm3


@pytest.mark.parametrize(
    ("edit", "doubt"),
    [
        (lambda arrays: {name: array[:, ::-1] for name, array in arrays.items()}, "may be mirrored"),
        (lambda arrays: arrays | {"drusen_height": arrays["drusen_height"] * 0}, "drusen_height is not read"),
        (lambda arrays: {"rpe": arrays["rpe"], "BM": arrays["bm"]}, "not BM"),
        (lambda arrays: arrays | {"rpe": arrays["rpe"] - 1}, None),
    ],
)
def test_corrected_surfaces_that_are_misplaced_or_partly_unread_are_not_ok(scan, edit, doubt):
    np.savez(Path("graded", scan.surfaces.name), **edit(dict(np.load(scan.surfaces))))
    (row,) = measured(corrections="graded")
    assert (row.status, (doubt or "") in row.message) == ("review" if doubt else "ok", True)


def test_a_correction_stays_with_its_own_copy_of_a_photograph():
    for name in ("in/first/a.jpg", "in/first/repeat.jpg", "in/second/a.jpg", "in/second/z.jpg"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        drawn_eye()[0].save(name)
    first, repeat, *_ = eyebundles.glaucoma("in", "run", progress=False)
    draw(first.mask, 39.9)
    draw(repeat.mask, 29.9)
    Path("in").rename("study")
    Path("study/first/repeat.jpg").rename("study/first/qc.jpg")
    eyebundles.glaucoma("study", "run", progress=False)
    assert [row.cup_height_px if row.outlines == "corrected" else None for row in measured()] == [79, 59, None, None]


def test_a_mask_of_another_input_is_never_taken_or_passed_over():
    for name, cdr in (("a", 0.4), ("b", 0.7)):
        drawn_eye(cdr)[0].save(f"{name}.jpg")
    a, b = eyebundles.glaucoma(["a.jpg", "b.jpg"], "run", progress=False)
    Path("graded.csv").write_text(f"image,mask\na.jpg,{b.mask}")
    listed = measured(corrections="graded.csv")[0]
    shutil.copy(b.mask, a.mask)
    for row in (listed, measured()[0]):
        assert (row.vertical_cdr, "drawn for another input" in row.message) == (a.vertical_cdr, True)


def test_corrections_are_found_wherever_they_lie(photographs):
    a, b, _ = photographs
    for folder in ("share", "more"):
        Path(folder).mkdir()
    Path("graded/link").symlink_to(Path("share").resolve())
    draw(Path("share", a.mask.name), 39.9)
    draw(Path("run", b.mask.name), 29.9)
    assert main(["measure", "run", "-o", "out", "--corrections", "graded", "--corrections", "more"]) == 3
    assert [row["cup_height_px"] for row in read_table(Path("out/results.csv"))] == ["79", "59", ""]
    draw(stray := next(Path("out/mask").glob("b*")).with_suffix(".tif"), 19.9)
    assert f"{stray.name} was not used" in measured()[1].message


def test_a_mask_under_an_unknown_heading_is_named_and_a_patient_is_taken(good_photograph):
    Image.open(good_photograph.mask).save("mine.png", compress_level=1)
    Path("graded.csv").write_text("image,side,patient,Drawing\na.jpg,L,007,mine.png")
    (row,) = measured(corrections="graded.csv")
    assert (row.finding_codes, row.patient, list(unused())) == ("correction_unused", "007", ["../mine.png"])


def test_corrected_lines_stay_ok_after_their_scan_is_computed_again(scan):
    np.savez(scan.surfaces, **(arrays := dict(np.load(scan.surfaces))) | {"rpe": arrays["rpe"] - 1})
    eyebundles.drusen("a.nii", "run", spacing=(11.4, 3.85, 125), progress=False)
    (row,) = measured()
    assert (row.outlines, row.status) == ("corrected", "ok")
