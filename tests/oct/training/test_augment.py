import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from eyebundles.core.errors import InputError
from eyebundles.oct.inference.grid import Grid
from eyebundles.oct.inference.transforms import LoadScand
from eyebundles.oct.measures.drusen import DrusenRule
from eyebundles.oct.training.augment import LabelToNetworkGridd, RandPatchd, RandScannerd
from eyebundles.oct.training.labels import LoadSurfaceLabeld
from eyebundles.oct.training.lesions import RandDrusend, RandFluidd

SEEDS = st.integers(0, 1000)


def flat_patch():
    """A bright ILM at row 70 and a bright RPE at row 146, in grey tissue."""
    rows = np.arange(192)[:, None] + np.zeros(96)
    image = 0.2 + 0.8 * np.exp(-0.5 * (rows - 70) ** 2) + 0.8 * np.exp(-0.5 * (rows - 146) ** 2)
    label = np.array([[70.0], [146], [150]]) + np.zeros(96)
    return {"image": image[None], "label": label, "fluid": np.zeros((192, 96), np.float32)}


def brightest_near(image, line, reach=3):
    rows = line.round().astype(int) + np.arange(-reach, reach + 1)[:, None]
    return rows[0] + np.take_along_axis(image, rows, 0).argmax(0)


@given(SEEDS)
def test_a_patch_keeps_its_label_on_the_line(seed):
    rpe = 150 + 10 * np.sin(np.arange(256) / 40)
    image = torch.from_numpy(250 * np.exp(-0.5 * (np.arange(300)[:, None] - rpe) ** 2)).byte()[None]
    patch = RandPatchd(192, 96).set_random_state(seed)({"image": image, "label": np.array([[rpe - 70, rpe, rpe + 4]])})
    visible = np.abs(patch["label"][1] - 96) < 90
    assert patch["image"][0].argmax(0)[visible] == pytest.approx(patch["label"][1, visible], abs=1)


@given(SEEDS)
def test_synthetic_drusen_lift_the_rpe_with_its_label_and_leave_bm(seed):
    patch = RandDrusend(1).set_random_state(seed)(flat_patch())
    _, rpe, bm = patch["label"]
    assert (rpe.min() < 146, rpe.max() <= 146, (bm == 150).all()) == (True, True, True)
    assert brightest_near(patch["image"][0], rpe, 1) == pytest.approx(rpe, abs=1)
    assert patch["image"][0, rpe.round().astype(int), np.arange(96)].min() > 0.6


@given(SEEDS)
def test_synthetic_fluid_lies_in_the_retina_and_lifts_the_ilm_with_its_label(seed):
    patch = RandFluidd(1).set_random_state(seed)(flat_patch())
    ilm, rpe, _ = patch["label"]
    rows, columns = np.nonzero(patch["fluid"] > 0.5)
    assert len(rows) and (rows > ilm[columns]).all() and (rows < rpe[columns]).all()
    assert brightest_near(patch["image"][0], ilm) == pytest.approx(ilm, abs=1)


@given(SEEDS)
def test_unlabelled_columns_stay_so_and_pixels_stay_in_range(seed):
    patch = flat_patch()
    patch["label"][:, :9] = np.nan
    for transform in (RandDrusend(1), RandFluidd(1), RandScannerd(1)):
        patch = transform.set_random_state(seed)(patch)
    assert not np.isfinite(patch["label"][:, :9]).any()
    assert 0 <= patch["image"].min() <= patch["image"].max() <= 1


def test_ascans_marked_no_retina_teach_absence_and_score_as_unlabelled(tmp_path):
    grid = Grid(3.872, 22.5)
    case = LoadScand(grid, (11.25, 3.872))({"image": np.zeros((1, 64, 64)), "surfaces": tmp_path / "a.npz"})
    load = LoadSurfaceLabeld(DrusenRule(15, 15, 4), grid)
    np.savez(case["surfaces"], bm=np.full(64, 40), no_retina=np.arange(64) < 16)
    assert np.flatnonzero(np.isnan(load(case)["label"].bm)).tolist() == list(range(16))
    lines = LabelToNetworkGridd(grid)(load(case))["label"]
    assert lines[0, 2].tolist() == [np.inf] * 8 + [40] * 24
    np.savez(case["surfaces"], bm=np.full(64, 40), no_retina=np.arange(64))
    with pytest.raises(InputError, match="no_retina must be true or false"):
        load(case)
