import runpy
import shutil
import sys
from pathlib import Path

import pytest
import torch

import eyebundles
from eyebundles.core.bundle import DRUSEN, GLAUCOMA, run_configs
from helpers import monai_run, read_scores, read_table, torchrun

PROGRAM = str(Path(__file__).with_name("two_ranks.py"))


def test_two_ranks_stay_identical_and_step_as_one_process_on_the_joined_batch(tmp_path, monkeypatch):
    run = torchrun(PROGRAM, tmp_path)
    assert run.returncode == 0, run.stderr
    monkeypatch.setattr(sys, "argv", [PROGRAM, tmp_path])
    runpy.run_path(PROGRAM, run_name="__main__")
    one, first, second = (torch.load(tmp_path / f"{name}.pt") for name in ("0-of-1", "0-of-2", "1-of-2"))
    torch.testing.assert_close(first, second, rtol=0, atol=0, equal_nan=True)
    torch.testing.assert_close(first, one, rtol=1e-3, atol=2e-5, equal_nan=True)
    assert first["alone"]["weight"].tolist() == pytest.approx([-3 / (3 + 1), -1 / (1 + 1)])  # gradient / (size + eps)
    assert first["alone"]["tasks with a state"] == 2


@pytest.mark.parametrize(("bundle", "data"), [(GLAUCOMA, "drawn_list"), (DRUSEN, "phantom_list")])
def test_the_multi_gpu_config_trains_and_its_validation_scores_each_case_once(tmp_path, request, bundle, data):
    data, sizes = request.getfixturevalue(data), {"epochs": 1, "samples_per_epoch": 8, "batch_size": 2}
    run = monai_run(
        bundle, "train", "finetune", "multi_gpu_train", ranks=True, dataset_dir=data, output_dir=tmp_path, **sizes
    )
    assert run.returncode == 0, run.stderr
    assert torch.load(tmp_path / "checkpoint.pt")["settings"]["steps"] == 2

    scoring = {"dataset_dir": data, "weights": tmp_path / "model.pt", "precision": "float32"}
    run = monai_run(bundle, "train", "evaluate", "multi_gpu_train", ranks=True, output_dir=tmp_path / "two", **scoring)
    assert run.returncode == 0, run.stderr
    run_configs(bundle, "train", "evaluate", output_dir=tmp_path / "one", **scoring)
    one, two = ([row["source"] for row in read_table(tmp_path / name / "cases.csv")] for name in ("one", "two"))
    assert one == two
    assert read_scores(tmp_path / "two") == pytest.approx(read_scores(tmp_path / "one"), abs=1e-3, nan_ok=True)


def test_inference_shards_into_one_table_and_resumes(tmp_path, phantom_list):
    shutil.copytree(phantom_list, tmp_path / "in")
    (tmp_path / "in/bad.nii").write_text("no scan")
    settings = {"dataset_dir": tmp_path / "in", "precision": "float32"}
    (kept,) = eyebundles.drusen(tmp_path / "in/1.nii", tmp_path / "two", precision="float32")
    written = kept.mask.stat().st_mtime_ns
    run = monai_run(DRUSEN, "inference", "multi_gpu_inference", ranks=True, output_dir=tmp_path / "two", **settings)
    assert "4 ok, 0 review, 1 failed" in run.stdout + run.stderr
    run_configs(DRUSEN, "inference", output_dir=tmp_path / "one", **settings)
    one, two = (read_table(tmp_path / name / "results.csv") for name in ("one", "two"))
    assert [(row["source"], row["mask"]) for row in two] == [(row["source"], row["mask"]) for row in one]
    for single, shared in zip(one[:4], two[:4], strict=True):
        assert float(shared["drusen_ascan_share"]) == pytest.approx(float(single["drusen_ascan_share"]), abs=1e-3)
        assert (tmp_path / "two" / shared["mask"]).is_file()
    assert (kept.mask.stat().st_mtime_ns, run.returncode) == (written, 1)


def test_training_under_torchrun_needs_the_multi_gpu_config(tmp_path, monkeypatch, phantom_list):
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(eyebundles.InputError, match="add multi_gpu_train"):
        run_configs(DRUSEN, "train", dataset_dir=phantom_list, output_dir=tmp_path)
