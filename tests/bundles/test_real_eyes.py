"""The figures in each bundle's metadata are the ones that its weights and code give on real eyes."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

import eyebundles
from eyebundles.core.bundle import DRUSEN, GLAUCOMA, bundle_root, run_configs
from helpers import read_scores

REPRODUCE = Path(__file__).parents[2] / "scripts" / "reproduce.py"


@pytest.mark.parametrize(("name", "bundle"), [("glaucoma", GLAUCOMA), ("drusen", DRUSEN)])
@pytest.mark.parametrize(
    "option", ["--precision=float32", "--device=cpu", pytest.param("--device=cuda", marks=pytest.mark.cuda)]
)
def test_the_published_figures_hold(tmp_path, real_data, name, bundle, option):
    """They are float32's. On the default, fast path, one scan in a share may fall the other way."""
    subprocess.run([sys.executable, REPRODUCE, "score", name, real_data, tmp_path, option], check=True)
    published = json.loads((bundle_root(bundle) / "configs/metadata.json").read_text())["eval_metrics"]
    assert published
    for key, figure in published.items():
        test_set, score = key.split("/")
        slack = 0.025 if score.endswith("_share") and "float32" not in option else 0.001
        assert read_scores(tmp_path / test_set)[score] == pytest.approx(figure, rel=0.005, abs=slack), key


def test_the_shipped_recipe_starts_from_imagenet_and_trains_on_no_test_set(tmp_path, real_data):
    parser = run_configs(GLAUCOMA, "train", "reproduce", dataset_dir=real_data, run=["@start_encoder"])
    network = parser.get_parsed_content("network_def").cpu()
    timm = load_file(hf_hub_download(network.timm_model, "model.safetensors"))
    assert network.stem[0].weight.equal(timm["stem.0.weight"])
    assert network.stages[3].blocks[1].fc2.weight.equal(timm["stages.3.blocks.1.mlp.fc2.weight"][..., 0, 0])
    refine = run_configs(GLAUCOMA, "train", "refine", dataset_dir=real_data, run=[])
    assert refine.get_parsed_content("split") == parser.get_parsed_content("split")
    subprocess.run([sys.executable, REPRODUCE.with_name("correct_labels.py"), real_data, tmp_path], check=True)
    drusen = run_configs(DRUSEN, "train", "reproduce", dataset_dir=tmp_path, run=[])
    sets = {case["source"].parents[1].name for run in (parser, drusen) for case in run.get_parsed_content("cases")}
    assert len(sets) == 7
    assert not [name for name in sets if "test" in name or "bonn" in name]


def test_full_size_photographs_agree_with_their_reduced_copies(tmp_path, real_data):
    full = sorted((real_data / "fundus/samples/refuge-full-size").glob("V*.jpg"))
    reduced = [real_data / "fundus/refuge-validation/images" / path.name for path in full]
    large, small = (eyebundles.glaucoma(paths, tmp_path, progress=False) for paths in (full, reduced))
    assert len(large) == 3
    assert [eye.vertical_cdr for eye in large] == pytest.approx([eye.vertical_cdr for eye in small], abs=0.025)


def test_fluid_is_for_review(tmp_path, real_data):
    results = eyebundles.drusen(real_data / "oct/samples/other-diseases", tmp_path, progress=False)
    assert [result.status for result in results] == ["review"] * 16
    assert all("fluid" in result.message for result in results if result.source.name.startswith("DME"))


@pytest.mark.parametrize(
    ("name", "nerve_head"), [("5811898-19", np.s_[:80]), ("5811898-63", np.s_[:60]), ("7915033-2", np.s_[710:])]
)
def test_a_nerve_head_that_training_did_not_mark_has_no_surfaces(tmp_path, real_data, name, nerve_head):
    (result,) = eyebundles.drusen(real_data / f"oct/kermany-training/images/DRUSEN-{name}.jpeg", tmp_path)
    (bm,) = np.load(result.surfaces)["bm"]
    assert (np.isnan(bm[nerve_head]).all(), np.isfinite(bm[150:650]).all()) == (True, True)
