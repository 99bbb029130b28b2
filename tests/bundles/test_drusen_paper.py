"""The overlays of Asgari et al.'s paper, at a tiny size."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.io import savemat

from eyebundles.cli import main
from eyebundles.core.bundle import DRUSEN, run_configs
from eyebundles.core.errors import InputError
from eyebundles.evaluation.metrics import CaseMetric
from eyebundles.oct.phantom import make_phantom
from helpers import interrupt, monai_run, read_scores, read_table

TINY = {"width": 4, "rows": 128, "columns": 32, "batch_size": 2}


def build(*overlays, **settings):
    return run_configs(DRUSEN, "train", "paper/recipe", *overlays, run=[], **settings).get_parsed_content


def test_the_recipe_has_the_papers_values(phantom_list):
    part = build(dataset_dir=phantom_list)
    schedule, optimizer = part("lr_scheduler"), part("optimizer")
    assert (type(optimizer), part("train#dataloader").batch_size) == (torch.optim.Adam, 16)
    assert (schedule.min_epochs, schedule.patience) == (50, 4)
    assert next(iter(part("train#dataloader")))["image"].shape == (9, 1, 256, 256)  # each B-scan of three volumes
    optimizer.step()
    for _ in range(3):
        schedule.rates.step()
    assert optimizer.param_groups[0]["lr"] == pytest.approx(1e-5 - 3e-7)


@pytest.mark.parametrize(("min_epochs", "last"), [(1, 3), (5, 5)])
def test_a_run_without_gain_stops_after_its_patience_and_minimum_even_if_resumed(
    tmp_path, phantom_list, min_epochs, last
):
    def trainer(**settings):
        settings["validate#additional_metrics#loss"] = CaseMetric(lambda case: 0.5, max)
        places = {"dataset_dir": phantom_list, "output_dir": tmp_path}
        return build(min_epochs=min_epochs, patience=2, **places, **TINY, **settings)("train#trainer")

    interrupt(trainer(), 3)
    (resumed := trainer(resume=True)).run()
    assert resumed.state.epoch == last
    assert resumed.optimizer.param_groups[0]["lr"] == pytest.approx(1e-5 - last * 1e-7)


def test_a_decoder_with_a_weight_of_0_is_not_trained(tmp_path, phantom_list):
    part = build(dataset_dir=phantom_list, output_dir=tmp_path, epochs=1, task_weights={"bm": 0}, **TINY)
    before = {name: head.weight.clone() for name, head in part("network").heads.items()}
    part("train#trainer").run()
    assert [name for name, head in part("network").heads.items() if head.weight.equal(before[name])] == ["bm"]
    part = build(dataset_dir=phantom_list, output_dir=tmp_path / "b", design="binary", task_weights={"bm": 0}, **TINY)
    with pytest.raises(InputError, match="names bm; the losses are drusen"):
        part("train#trainer").run()


def test_monai_trains_and_scores_the_paper_network(tmp_path, phantom_list, capsys):
    settings = {"dataset_dir": phantom_list, **TINY}
    run = monai_run(DRUSEN, "train", "paper/recipe", output_dir=tmp_path, learning_rate=0.01, epochs=30, **settings)
    assert run.returncode == 0, run.stderr
    settings["weights"] = tmp_path / "best.pt"
    run_configs(DRUSEN, "train", "paper/recipe", "evaluate", output_dir=tmp_path / "paper", **settings)
    summary = {row["score"]: float(row["value"]) for row in read_table(tmp_path / "paper/summary.csv")}
    assert summary["drusen_dice"] > 0.6
    assert summary["bm_error_um"] == pytest.approx(3.9 * read_scores(tmp_path / "paper")["bm_error_px"], rel=0.02)
    for name in ("drusen_overlap", "surface_error", "bland_altman"):
        assert Image.open(tmp_path / f"paper/{name}.png").width > 500
    run_configs(DRUSEN, "train", "evaluate", dataset_dir=phantom_list, output_dir=tmp_path / "shipped")
    assert main(["compare", str(tmp_path / "paper"), str(tmp_path / "shipped")]) == 0
    assert f"| drusen_dice | {summary['drusen_dice']:.4f} | 0." in capsys.readouterr().out
    with pytest.raises(InputError, match="trained with --design proposed"):
        run_configs(DRUSEN, "train", "paper/recipe", "evaluate", design="duke", output_dir=tmp_path, **settings)


def test_the_duke_form_learns_three_lines_from_the_labelled_columns(tmp_path):
    for index in range(2):
        phantom = make_phantom((6, 256, 400), (6.54, 3.23, 67), seed=index)
        lines = np.stack([phantom.surfaces.ilm, phantom.surfaces.rpe - 5, phantom.surfaces.bm], -1) + 1
        lines[:, :60] = lines[0] = np.nan
        savemat(tmp_path / f"{index}.mat", {"images": phantom.voxels.transpose(1, 2, 0), "layerMaps": lines})
    (tmp_path / "index.csv").write_text("image,surfaces\n0.mat,0.mat\n1.mat,1.mat\n")
    settings = {"dataset_dir": tmp_path, "output_dir": tmp_path / "run", "validation_share": 0.5, "val_interval": 50}
    part = build("paper/duke", epochs=50, learning_rate=0.01, **settings, **TINY)
    part("train#trainer").run()
    scores = part("validate#evaluator").state.metrics
    assert len(part("train#dataset")) == 5
    assert max(scores[f"{name}_error_px"] for name in ("ilm", "rpe", "bm")) < 3


def test_the_comparison_has_seven_rows_and_no_lines_for_the_binary_model(tmp_path, phantom_list):
    items = [{"image": str(phantom_list / f"{i}.nii"), "label": str(phantom_list / f"{i}.npz")} for i in range(4)]
    (tmp_path / "list.json").write_text(json.dumps({"training": items[:3], "test": items[3:]}))
    size = ["--width=2", "--columns=16", "--epochs=12", "--learning_rate=0.03", "--batch_size=3"]
    script = Path(__file__).parents[2] / "scripts/drusen_comparison.py"
    subprocess.run([sys.executable, script, tmp_path / "list.json", tmp_path / "out", *size], check=True)
    rows = [line.split("|")[1:-1] for line in (tmp_path / "out/table.md").read_text().splitlines()[4:]]
    assert len(rows) == 7
    assert all(row[1].strip() for row in rows)
    assert [cell.strip() for cell in (rows[1][0], *rows[1][4:])] == ["binary", "", "", ""]
    assert (tmp_path / "out/test-drusen_dice.png").exists()
