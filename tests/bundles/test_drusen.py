import nibabel
import numpy as np
import pytest
from PIL import Image
from skimage import data

import eyebundles
from eyebundles.oct.phantom import Dome, make_phantom
from helpers import read_table


def analyse(path, **options):
    (result,) = eyebundles.drusen(path, path.parent / "out", progress=False, **options)
    return result


def analyse_phantom(folder, phantom, **options):
    phantom.save(folder / "phantom.nii")
    return analyse(folder / "phantom.nii", **options)


@pytest.fixture(scope="module")
def reference(tmp_path_factory, phantom):
    return analyse_phantom(tmp_path_factory.mktemp("reference"), phantom, device="cpu", precision="float32")


def test_the_phantom_gives_its_known_geometry(reference, phantom):
    found = np.load(reference.surfaces)
    assert reference.status == "ok"
    for name, truth in vars(phantom.surfaces).items():
        assert np.abs(found[name] - truth).mean() < 1, name
    assert reference.drusen_volume_mm3 == pytest.approx(phantom.drusen_volume_mm3, rel=0.1)


def test_the_mask_and_the_volume_follow_from_the_height_map(reference):
    mask, height = nibabel.load(reference.mask), np.load(reference.surfaces)["drusen_height"]
    assert mask.shape == (384, 256, 25)
    assert mask.header.get_zooms() == pytest.approx((0.0115, 0.0039, 0.1))
    assert np.abs((mask.get_fdata() == 3).sum(1).T - height).max() <= 1
    assert reference.drusen_volume_mm3 == pytest.approx(height.sum() * 0.0115 * 0.0039 * 0.1, rel=1e-4)


def test_the_circles_and_single_drusen_of_the_phantom(reference):
    assert (reference.fovea_ascan, reference.fovea_source) == (pytest.approx(191.5, abs=3), "scan")
    assert reference.fovea_bscan == pytest.approx(12, abs=0.35)
    assert "covers 92% of the 3 mm circle" in reference.message  # the strip of 2.5 mm cuts two segments off it
    drusen = read_table(reference.single_drusen)
    assert len(drusen) == reference.drusen_count == reference.large_drusen_count == 4
    assert sum(float(druse["volume_mm3"]) for druse in drusen) == pytest.approx(reference.drusen_volume_mm3, rel=1e-4)
    assert reference.circle_5mm_drusen_volume_mm3 == pytest.approx(reference.drusen_volume_mm3)
    assert reference.side is None
    assert not [row for row in read_table(reference.regions) if "nasal" in row["region"] or "erior" in row["region"]]


def test_a_list_places_each_scan_and_goes_before_the_options(tmp_path):
    phantom = make_phantom((9, 256, 384), (11.5, 3.9, 250), domes=[Dome(1000, 0, 400, 80)])
    for name in "abcdf":
        phantom.save(tmp_path / f"{name}.nii")
    (tmp_path / "e").mkdir()
    for index, bscan in enumerate(phantom.voxels):
        Image.fromarray(bscan).save(tmp_path / f"e/{index}.png")
    rows = ["Scan,Patient,Side,fovea_ascan,fovea_bscan", "a.nii,007,OS", "b.nii,,,278,4", "c.nii,,,900,4", "d.nii,,,3"]
    (tmp_path / "eyes.csv").write_text("\n".join([*rows, "e,8,L", "f.nii,,unknown"]))
    options = {"side": "OD", "first_bscan": "inferior", "stack": True, "spacing": phantom.spacing_um}
    a, b, c, d, e, f = eyebundles.drusen(tmp_path / "eyes.csv", tmp_path / "out", **options)

    def fullest_field(result):
        return max(read_table(result.regions)[2:], key=lambda row: float(row["drusen_volume_mm3"] or 0))["region"]

    assert (a.patient, a.side, fullest_field(a)) == ("007", "left", "inner_temporal")
    assert (b.side, b.fovea_source, fullest_field(b)) == ("right", "given", "central")
    assert ("outside A-scans 0-383" in c.message, "give two numbers" in d.message) == (True, True)
    assert (f.side, fullest_field(f)) == (None, "inner_last_ascans")
    assert (e.patient, e.side, e.bscans, fullest_field(e)) == ("8", "left", 9, "inner_temporal")


def test_a_phantom_without_drusen_has_none(tmp_path):
    assert analyse_phantom(tmp_path, make_phantom((6, 256, 384), domes=())).drusen_volume_mm3 == 0


@pytest.mark.parametrize(("shape", "spacing"), [((9, 500, 768), (5.7, 2.0, 150)), ((9, 200, 220), (20, 5.0, 150))])
def test_other_samplings_give_the_known_volume(tmp_path, shape, spacing):
    phantom = make_phantom(shape, spacing, domes=[Dome(-900, 0, 550, 90)])
    assert analyse_phantom(tmp_path, phantom).drusen_volume_mm3 == pytest.approx(phantom.drusen_volume_mm3, rel=0.1)


def test_the_mask_overlays_an_input_of_any_axis_order_and_omits_its_text(tmp_path, phantom, reference):
    affine = np.array([[0, -0.1, 0, 3], [0.0039, 0, 0, -2], [0, 0, 0.0115, 1], [0, 0, 0, 1]])
    scan = nibabel.Nifti1Image(phantom.voxels.transpose(1, 0, 2)[..., None] * np.uint16(257), affine)
    scan.header["descrip"] = b"patient 007"
    nibabel.save(scan, tmp_path / "a.nii.gz")
    result = analyse(tmp_path / "a.nii.gz", device="cpu", precision="float32")
    mask = nibabel.load(result.mask)
    np.testing.assert_allclose(mask.affine, affine, atol=1e-6)
    assert mask.shape == scan.shape
    assert np.mean(mask.get_fdata()[..., 0] != nibabel.load(reference.mask).get_fdata().transpose(1, 2, 0)) < 1e-4
    assert b"007" not in mask.header.binaryblock


@pytest.mark.parametrize(("spacing", "zooms"), [(None, (1, 1, 1)), ((11.5, 3.9, 100), (0.0115, 0.0039, 0.1))])
def test_the_mask_keeps_the_directions_and_origin_of_a_header_without_spacing(tmp_path, phantom, spacing, zooms):
    affine = np.array([[-1.0, 0, 0, 5], [0, -1, 0, 6], [0, 0, 1, 7], [0, 0, 0, 1]])
    nibabel.save(nibabel.Nifti1Image(phantom.voxels[:2].T, affine), tmp_path / "a.nii")
    mask = nibabel.load(analyse(tmp_path / "a.nii", spacing=spacing).mask)
    np.testing.assert_allclose(mask.affine, affine * [*zooms, 1], atol=1e-6)


def test_a_stack_needs_a_spacing_for_its_volume(tmp_path, phantom, reference):
    (tmp_path / "eye").mkdir()
    for index, bscan in enumerate(phantom.voxels):
        Image.fromarray(bscan).save(tmp_path / "eye" / f"b{index}.png")
    unknown = analyse(tmp_path / "eye", stack=True)
    assert (unknown.status, unknown.drusen_volume_mm3, unknown.depth_spacing_um) == ("review", None, None)
    assert "--spacing" in unknown.message
    given = analyse(tmp_path / "eye", stack=True, spacing=phantom.spacing_um, device="cpu", precision="float32")
    np.testing.assert_allclose(np.load(given.surfaces)["rpe"], np.load(reference.surfaces)["rpe"], atol=1e-3)
    assert given.drusen_volume_mm3 == pytest.approx(reference.drusen_volume_mm3, rel=1e-4)
    assert nibabel.load(given.mask).header.get_zooms() == pytest.approx((0.0115, 0.0039, 0.1))
    single = analyse(tmp_path / "eye" / "b18.png", spacing=phantom.spacing_um)
    assert (single.status, single.drusen_volume_mm3) == ("ok", None)
    assert single.drusen_ascan_share > 0.1
    assert (single.drusen_area_mm2, single.regions, single.large_drusen_count) == (None, None, 1)
    assert single.drusen_max_height_um == pytest.approx(110, rel=0.1)
    assert (unknown.drusen_max_height_um, unknown.large_drusen_count, unknown.fovea_ascan) == (None, None, None)
    (tmp_path / "eye" / "b18.png").unlink()
    gapped = analyse(tmp_path / "eye", stack=True, spacing=phantom.spacing_um)
    assert (gapped.status, "missing after b17.png" in gapped.message) == ("review", True)


def test_where_there_is_no_retina_there_is_no_surface(tmp_path):
    phantom = make_phantom((4, 256, 384))
    phantom.voxels[1], phantom.voxels[2, :, :100] = 0, 0
    result = analyse_phantom(tmp_path, phantom)
    bm = np.load(result.surfaces)["bm"]
    assert np.isnan(bm[1]).all()
    assert np.isnan(bm[2, :95]).all()
    assert np.isfinite(bm[[0, 3]]).all()
    assert result.status == "review"


def test_what_is_no_upright_bscan_gets_no_number(tmp_path, photograph, phantom):
    pictures = {
        "black": np.zeros((300, 400), np.uint8),
        "noise": np.random.default_rng(0).integers(0, 256, (300, 400), np.uint8),
        "fundus": np.asarray(photograph),
        "grey-fundus": np.asarray(photograph.convert("L")),
        "upside-down": phantom.voxels[12, ::-1],
        **{name: getattr(data, name)() for name in ("camera", "page", "brick", "coins")},
    }
    for name, pixels in pictures.items():
        Image.fromarray(pixels).save(tmp_path / f"{name}.bmp")
    for result in eyebundles.drusen(tmp_path, tmp_path / "out", progress=False):
        assert (result.status, result.drusen_ascan_share, result.surfaces) == ("failed", None, None), result.source
        assert "B-scan" in result.message


@pytest.mark.parametrize(
    "options",
    [
        {"device": "cpu", "precision": "bfloat16"},
        pytest.param({"device": "cuda"}, marks=pytest.mark.cuda),
    ],
)
def test_the_fast_paths_agree_with_float32(tmp_path, phantom, reference, options):
    fast = analyse_phantom(tmp_path, phantom, **options)
    assert np.abs(np.load(fast.surfaces)["rpe"] - np.load(reference.surfaces)["rpe"]).mean() < 0.05
    assert fast.drusen_volume_mm3 == pytest.approx(reference.drusen_volume_mm3, rel=0.01)
