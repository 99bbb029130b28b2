import nibabel
import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

import eyebundles
from eyebundles.core.bundle import DRUSEN, run_configs
from eyebundles.core.errors import InputError
from eyebundles.oct.inference.grid import Grid
from eyebundles.oct.inference.transforms import LoadScand
from eyebundles.oct.io.labels import surfaces_of_labels
from eyebundles.oct.measures.drusen import DrusenRule
from eyebundles.oct.phantom import make_phantom
from eyebundles.oct.training.labels import LoadSurfaceLabeld
from helpers import read_scores

RULE = DrusenRule(outer_rpe_offset_um=15, min_height_um=15, foot_height_um=4)


def load(image, label, **options):
    case = LoadScand()({"source": image, "image": image, "surfaces": label})
    return LoadSurfaceLabeld(RULE, Grid(3.872, 22.5), **options)(case)


@pytest.mark.parametrize(
    ("column", "lines"),
    [
        ("01112220000000", (0.5, 3.5, 6.5)),
        ("01122233330000", (0.5, 2.5, 9.5)),
        ("01111333330000", (0.5, 1.5, 9.5)),  # a druse painted over the band
        ("01222222222200", (0.5, 8.5, 11.5)),  # a druse repainted as RPE
        ("01122200000000", (0.5, 2.5, 5.5)),  # a druse erased: BM was too low
        ("01122211110000", (np.nan,) * 3),
        ("00002220000000", (np.nan, 3.5, 6.5)),
        ("01110000000000", (np.nan,) * 3),
    ],
)
def test_lines_from_one_ascan_of_labels(column, lines):
    labels = np.array([*map(int, column)])[None, :, None]
    np.testing.assert_array_equal(np.ravel([*vars(surfaces_of_labels(labels, RULE, 5)).values()]), lines)


@pytest.mark.parametrize("axes", [(2, 1, 0), (1, 0, 2)])
def test_our_own_mask_is_a_label_in_any_axis_order(tmp_path, axes):
    zooms = np.array([0.5, 0.0039, 0.0115])[list(axes)]
    voxels = make_phantom((3, 224, 384), (11.5, 3.9, 500)).voxels.transpose(axes)
    nibabel.save(nibabel.Nifti1Image(voxels, np.diag([*zooms, 1])), tmp_path / "a.nii")
    (result,) = eyebundles.drusen(tmp_path / "a.nii", tmp_path / "out")
    for name, line in vars(load(tmp_path / "a.nii", result.mask)["label"]).items():
        np.testing.assert_allclose(line, np.load(result.surfaces)[name], atol=0.501)
    (tmp_path / "index.csv").write_text(f"scan,label,patient\na.nii,{result.mask},1\na.nii,,1\n")
    run_configs(DRUSEN, "train", "evaluate", dataset_dir=tmp_path, output_dir=tmp_path)
    assert read_scores(tmp_path)["rpe_error_px"] == pytest.approx(0.25, abs=0.05)


def test_a_stacks_mask_is_a_label_at_its_own_depth_spacing(tmp_path):
    (tmp_path / "eye").mkdir()
    for index, bscan in zip((9, 10, 11), make_phantom((3, 448, 384), (11.5, 1.95, 500)).voxels, strict=True):
        Image.fromarray(bscan).save(tmp_path / f"eye/{index}.png")
    (result,) = eyebundles.drusen(tmp_path / "eye", tmp_path / "out", stack=True, spacing=(11.5, 1.95, 500))
    case = load(tmp_path / "eye", result.mask)
    np.testing.assert_allclose(case["label"].rpe, np.load(result.surfaces)["rpe"], atol=0.501)
    np.testing.assert_array_equal(case["input"].voxels[0], Image.open(tmp_path / "eye/9.png"))


@pytest.mark.parametrize(
    ("labels", "direction", "message"),
    [
        (np.arange(384 * 224 * 3).reshape(384, 224, 3) % 2, 1, r"holds \[0, 1\]"),
        (np.full((384, 224, 3), 255), 1, r"holds \[255\]"),
        (np.full((224, 384, 3), 2), 1, r"has shape \(224, 384, 3\)"),
        (np.full((384, 224, 3), 2), -1, "point to LAS, and the scan's to RAS"),
    ],
)
def test_another_coding_or_geometry_is_refused(tmp_path, phantom_list, labels, direction, message):
    nibabel.save(nibabel.Nifti1Image(labels.astype(np.uint8), np.diag([direction, 1, 1, 1])), tmp_path / "a.nii")
    with pytest.raises(InputError, match=message):
        load(phantom_list / "0.nii", tmp_path / "a.nii")


def test_a_duke_file_gives_its_scan_and_lines_only_to_the_duke_form(tmp_path):
    images, lines = np.zeros((70, 80, 2), np.uint8), np.full((2, 80, 3), np.nan)
    images[30, 5, 1], lines[1, 5] = 200, (11, 31, 40)
    savemat(path := tmp_path / "eye.mat", {"images": images, "layerMaps": lines, "Age": 70})
    case = load(path, path, duke=True)
    assert case["input"].voxels[1, 30, 5] == 200
    assert [line[1, 5] for line in vars(case["label"]).values()] == [10, 30, 39]
    assert np.isfinite(case["label"].bm).sum() == 1
    assert case["input"].layout.spacing.depth_um is None
    with pytest.raises(InputError, match="inner RPE"):
        load(path, path)
