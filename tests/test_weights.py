"""Any weights that can be trained can be used, whichever release wrote them."""

import shutil
from pathlib import Path

import pytest
import torch
from torch import nn

import eyebundles
from eyebundles import DrusenModel, GlaucomaModel, InputError, make_phantom
from eyebundles.core.bundle import DRUSEN, GLAUCOMA, run_configs
from eyebundles.core.weights import Description, described_state
from eyebundles.fundus.networks.choice import compact_network
from eyebundles.fundus.weights import GlaucomaWeights
from eyebundles.oct.inference.grid import lines_on_grid
from eyebundles.oct.inference.surfaces import Surfaces
from eyebundles.oct.io.layout import Layout
from eyebundles.oct.paper.designs import DESIGNS
from eyebundles.oct.paper.loss import region_targets
from eyebundles.oct.paper.network import PaperNet
from eyebundles.oct.weights import DrusenWeights
from helpers import drawn_eye


@pytest.fixture(autouse=True)
def working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def unpack(commit):
    shutil.unpack_archive(Path(__file__).parent / f"stored/weights-{commit}.zip")


@pytest.mark.parametrize("design", ["proposed", "base", "segmentation", "classification"])
def test_stored_weights_of_hervella_are_told_by_their_keys(design):
    unpack("5730435")
    model = GlaucomaModel.load(f"hervella-{design}/model.pt")
    assert (model.network.design, model.network.body.widths[0], model.inferer.retina_px) == (design, 1, 64)


def test_a_network_that_only_classifies_gives_its_probability_and_is_not_ok():
    unpack("5730435")
    drawn_eye()[0].save("a.jpg")
    (row,) = eyebundles.glaucoma("a.jpg", "out", weights="hervella-classification/model.pt", progress=False)
    assert (row.status, row.finding_codes, row.vertical_cdr, row.mask) == ("review", "unchecked", None, None)
    assert 0 < row.glaucoma_probability < 1


@pytest.mark.parametrize("design", ["proposed", "binary"])
def test_stored_weights_of_asgari_are_told_by_their_keys(design):
    unpack("5730435")
    weights = DrusenModel.load(f"asgari-{design}/model.pt").weights
    assert (weights.setting("design"), weights.grid().rows, weights.grid().columns) == (design, 32, 48)


@pytest.mark.parametrize("commit", ["36c34e9", "5730435"])
@pytest.mark.parametrize("name", ["model.pt", "checkpoint.pt"])
def test_stored_drusen_weights_of_any_widths_load(commit, name):
    unpack(commit)
    loaded, stored = DrusenModel.load(f"multidecoder/{name}").network.state_dict(), torch.load("multidecoder/model.pt")
    assert all(loaded[key].cpu().equal(value) for key, value in stored.items())


def test_the_first_releases_encoder_keeps_its_own_framing():
    torch.save(dict(compact_network("resnet18").state_dict()), "model.pt")
    inferer = GlaucomaModel.load("model.pt").inferer
    assert (inferer.view_px, inferer.disc_diameters) == (160, 2.2)


@pytest.mark.parametrize("design", [name for name in DESIGNS if name != "duke"])
def test_each_design_of_asgari_gives_the_volume_that_its_regions_hold(design):
    phantom, shape = make_phantom((9, 256, 384), (11.5, 3.9, 300)), {"rows": 512, "columns": 384}
    torch.save(PaperNet(design, 1, **shape).state_dict(), "model.pt")
    truth = Surfaces(phantom.surfaces.ilm, phantom.surfaces.outer_rpe(15 / 3.9), phantom.surfaces.bm)
    lines = torch.from_numpy(lines_on_grid(truth, Layout(phantom.voxels.shape), (512, 384)))
    model = DrusenModel.load("model.pt")
    model.inferer.bscans_per_batch = 9
    model.folded.register_forward_hook(lambda *_: 20 * region_targets(lines, 512, DESIGNS[design]) - 10)
    scan = model.predict(phantom.voxels, spacing=(11.5, 3.9, 300), fovea=(190, 4))
    expected = DrusenModel.load().measure(phantom.voxels, phantom.surfaces, spacing=(11.5, 3.9, 300), fovea=(190, 4))
    for name in ("drusen_volume_mm3", "drusen_ascan_share", "circle_3mm_drusen_volume_mm3", "circle_3mm_covered_share"):
        assert getattr(scan, name) == pytest.approx(getattr(expected, name), rel=0.05)
    assert (scan.status, scan.thickness_um, scan.findings[-1].code) == ("review", None, "unchecked")
    assert scan.plot().width > 384


UNET = {"_target_": "UNet", "spatial_dims": 2, "channels": [4, 4], "strides": [2]}
QUICK = {"epochs": 1, "batch_size": 2, "validation_share": 0.5, "output_dir": Path("run")}


@pytest.mark.parametrize("name", ["model.pt", "checkpoint.pt"])
def test_an_own_glaucoma_network_is_built_from_its_weights_with_its_framing(drawn_list, name):
    own = {"network_def": UNET | {"in_channels": 3, "out_channels": 4}, "validate#inferer#view_px": 64}
    run_configs(GLAUCOMA, "train", dataset_dir=drawn_list, samples_per_epoch=2, **own, **QUICK)
    model = GlaucomaModel.load(f"run/{name}")
    assert (type(model.network).__name__, model.network.out_channels, model.inferer.view_px) == ("UNet", 4, 64)
    assert model.predict(drawn_eye()[0]).findings[0].code not in ("unexpected_error", "bad_config")
    model.network.load_state_dict(torch.load("run/model.pt", weights_only=True), strict=True)


def test_an_own_drusen_network_is_built_from_its_weights_with_its_grid(phantom_list):
    own = {"network_def": UNET | {"in_channels": 1, "out_channels": 4}, "grid#column_um": 45, "grid#row_um": 3.9}
    run_configs(DRUSEN, "train", dataset_dir=phantom_list, samples_per_epoch=2, **own, **QUICK)
    model = DrusenModel.load("run/model.pt")
    assert (type(model.network).__name__, model.preprocessing.transforms[0].grid.column_um) == ("UNet", 45)
    odd = make_phantom((2, 225, 384), (11.5, 3.9, 500)).voxels
    assert model.predict(odd, spacing=(11.5, 3.9, 500)).findings[0].code not in ("unexpected_error", "bad_config")
    for overlay in ("finetune", "evaluate"):
        part = run_configs(
            DRUSEN, "train", overlay, weights=Path("run/model.pt"), run=["@load_weights"]
        ).get_parsed_content
        assert (type(part("network")).__name__, part("grid").column_um) == ("UNet", 45)


def test_the_papers_networks_train_into_weights_that_say_what_they_are(drawn_list, phantom_list):
    run_configs(
        GLAUCOMA, "train", "paper/recipe", dataset_dir=drawn_list, design="base", width=1, retina_px=48, **QUICK
    )
    network = {"_target_": "hervella", "design": "base", "width": 1, "retina_px": 48}
    assert GlaucomaWeights("run/model.pt").description == Description(
        GLAUCOMA, network, {"working_side_px": 48, "retina_px": 48}
    )
    shutil.rmtree("run")
    size = {"design": "multiclass", "width": 1, "rows": 32, "columns": 32, "rule#outer_rpe_offset_um": 10}
    run_configs(DRUSEN, "train", "paper/recipe", dataset_dir=phantom_list, **size, **QUICK)
    assert DrusenWeights("run/model.pt").inferer().learnt_offset_um == 10
    with pytest.raises(InputError, match=f"not weights of this bundle, but of {DRUSEN}"):
        GlaucomaModel.load("run/model.pt")


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"format": 99}, "later release"),
        ({"network": {"_target_": "os.mkdir", "path": "made"}}, "no torch module"),
        ({"network": {"_target_": "torch.save", "obj": 1, "f": "made"}}, "no torch module"),
        ({"network": {"_target_": "mine.Net"}}, "cannot be imported"),
    ],
)
def test_a_description_that_cannot_be_followed_is_refused(change, reason):
    torch.save(described_state(nn.Linear(1, 1), Description(**vars(GlaucomaWeights.usual) | change)), "model.pt")
    with pytest.raises(InputError, match=reason):
        GlaucomaModel.load("model.pt")
    assert not Path("made").exists()
