"""The overlays of Hervella et al.'s paper, at a tiny size."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from eyebundles.cli import main
from eyebundles.core.bundle import GLAUCOMA, run_configs
from eyebundles.core.errors import InputError
from eyebundles.training.optimizer import MultiAdaptiveAdam
from helpers import interrupt, monai_run, read_scores, read_table

TINY = {"width": 8, "retina_px": 96}


def build(*overlays, **settings):
    return run_configs(GLAUCOMA, "train", "paper/recipe", *(f"paper/{name}" for name in overlays), run=[], **settings)


def test_the_recipe_has_the_papers_values(drawn_list):
    part = build(dataset_dir=drawn_list).get_parsed_content
    schedule, optimizer = part("lr_scheduler"), part("optimizer")
    assert isinstance(optimizer, MultiAdaptiveAdam)
    assert [group["lr"] for group in optimizer.param_groups] == [1e-5, 1e-5]
    assert (schedule.patience, schedule.stop_patience, schedule.min_lr) == (10, 20, 1e-6)
    assert (len(part("train#dataloader")), len(part("validate#dataset"))) == (6, 2)
    assert next(iter(part("train#dataloader")))["image"].shape == (1, 3, 720, 720)


def test_an_overlay_selects_its_network_or_says_that_it_has_no_effect():
    assert build("segmentation_only", **TINY).get_parsed_content("network").tasks == ["segmentation"]
    for overlays in (["paper/base"], ["paper/base", "paper/recipe"]):
        with pytest.raises(InputError, match="must come after"):
            run_configs(GLAUCOMA, "train", *overlays, run=[])


@pytest.mark.parametrize(("weight", "untouched"), [(0, "classify"), (1, "segment")])
def test_standard_optimisation_weights_the_losses(tmp_path, drawn_list, weight, untouched):
    parser = build(
        "standard", dataset_dir=drawn_list, output_dir=tmp_path, epochs=1, classification_weight=weight, **TINY
    )
    network = parser.get_parsed_content("network")
    before = {name: getattr(network, name).weight.clone() for name in ("classify", "segment")}
    parser.get_parsed_content("train#trainer").run()
    assert [name for name, old in before.items() if getattr(network, name).weight.equal(old)] == [untouched]


def test_a_resumed_run_keeps_its_schedule_best_score_and_curves(tmp_path, drawn_list):
    def trainer(**settings):
        frozen = {"learning_rate": 0, "min_learning_rate": 0, "stop_patience": 3}
        frozen["validate#evaluator#metric_cmp_fn"] = "$lambda score, best: score > best"  # the first stays the best
        parser = build(dataset_dir=drawn_list, output_dir=tmp_path, **TINY, **frozen, **settings)
        return parser.get_parsed_content("train#trainer")

    interrupt(trainer(), 3)
    best = (tmp_path / "best.pt").stat().st_mtime_ns
    for _ in range(2):  # the second time, the run has already stopped early
        (resumed := trainer(resume=True)).run()
        assert resumed.state.epoch == 4
    assert torch.load(tmp_path / "checkpoint.pt")["best"]["best_metric_epoch"] == 1
    assert (tmp_path / "best.pt").stat().st_mtime_ns == best
    with pytest.raises(InputError, match=r"own settings: {'seed': 0}"):
        trainer(resume=True, seed=1).run()
    curves = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    for tag in ("training/segmentation_loss", "validation/disc_dice", "learning_rate/classification"):
        assert [point.step for point in curves.Scalars(tag)] == [1, 2, 3, 4]


def test_monai_trains_scores_and_runs_the_paper_network(tmp_path, drawn_list, capsys):
    settings = {"dataset_dir": drawn_list, **TINY}
    run = monai_run(GLAUCOMA, "train", "paper/recipe", output_dir=tmp_path, learning_rate=1e-3, epochs=40, **settings)
    assert run.returncode == 0, run.stderr
    settings["weights"] = tmp_path / "best.pt"
    run_configs(GLAUCOMA, "train", "paper/recipe", "evaluate", output_dir=tmp_path / "paper", **settings)
    scores = read_scores(tmp_path / "paper")
    summary = {row["score"]: float(row["value"]) for row in read_table(tmp_path / "paper/summary.csv")}
    assert scores["disc_dice"] > 0.85
    for name in ("auc", "cup_dice", "disc_dice", "cdr_error"):
        assert summary[name] == pytest.approx(scores[name], abs=1e-4)
    for name in ("roc", "precision_recall", "bland_altman"):
        assert Image.open(tmp_path / f"paper/{name}.png").width > 500

    run_configs(GLAUCOMA, "train", "evaluate", dataset_dir=drawn_list, output_dir=tmp_path / "shipped")
    assert main(["compare", str(tmp_path / "paper"), str(tmp_path / "shipped")]) == 0
    shipped = read_scores(tmp_path / "shipped")["disc_dice"]
    assert f"| disc_dice | {summary['disc_dice']:.4f} | {shipped:.4f} |" in capsys.readouterr().out

    settings["dataset_dir"] = drawn_list / "3.jpg"
    run_configs(GLAUCOMA, "inference", "paper/inference", output_dir=tmp_path / "out", **settings)
    (row,) = read_table(tmp_path / "out/results.csv")
    assert (float(row["disc_x_px"]), float(row["disc_y_px"])) == pytest.approx((300, 295), abs=6)
    assert row["refer"] == ""
    with pytest.raises(InputError, match="trained with --retina_px 96"):
        run_configs(GLAUCOMA, "inference", "paper/inference", **{**settings, "retina_px": 720})


def test_the_ablation_fills_every_row_and_single_tasks_only_their_own_columns(tmp_path, drawn_list):
    for name in ("refuge-validation", "refuge-test", "drishti-training", "drishti-test"):
        shutil.copytree(drawn_list, tmp_path / "fundus" / name)
    patients = "".join(f"{index}.jpg,{index}.png,{index % 2},{index // 2}\n" for index in range(2, 8))
    (tmp_path / "fundus/refuge-validation/index.csv").write_text(f"image,mask,glaucoma,patient\n{patients}")
    size = ["--width=2", "--retina_px=32", "--epochs=1", "--tuning_epochs=1", "--grid=0.5"]
    script = Path(__file__).parents[2] / "scripts/ablation.py"
    subprocess.run([sys.executable, script, tmp_path, tmp_path / "out", *size], check=True)
    rows = [line.split("|")[1:-1] for line in (tmp_path / "out/table.md").read_text().splitlines()[4:12]]
    filled = [[bool(cell.strip()) for cell in row[2:]] for row in rows]
    assert filled == [[True] * 4] * 6 + [[False, True, True, True], [True, False, False, False]]
