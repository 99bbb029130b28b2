import hashlib

import numpy as np
import pytest
import torch
from ignite.engine import Events

import eyebundles
from eyebundles.core.bundle import DRUSEN, GLAUCOMA, bundle_root, run_configs
from eyebundles.core.errors import InputError
from eyebundles.fundus.networks.resnet import ResNetNet
from eyebundles.fundus.training.rehearsal import Rehearsal
from helpers import dice, drawn_eye, interrupt, monai_run, read_scores

SHORT = {
    GLAUCOMA: {"encoder_weights": False, "samples_per_epoch": 32, "batch_size": 4},
    DRUSEN: {"samples_per_epoch": 48, "batch_size": 4},
}


@pytest.fixture(scope="module")
def lists(drawn_list, phantom_list):
    """A folder with an index.csv for each bundle, in which some labels are missing."""
    return {GLAUCOMA: drawn_list, DRUSEN: phantom_list}


def build_trainer(bundle, lists, output, **settings):
    parser = run_configs(
        bundle, "train", dataset_dir=lists[bundle], output_dir=output, run=[], **SHORT[bundle], **settings
    )
    return parser.get_parsed_content("train#trainer")


@pytest.mark.parametrize(("bundle", "analyse"), [(GLAUCOMA, eyebundles.glaucoma), (DRUSEN, eyebundles.drusen)])
def test_a_short_training_lowers_every_loss_and_its_weights_load(tmp_path, lists, bundle, analyse):
    trainer, losses = build_trainer(bundle, lists, tmp_path, epochs=14, val_interval=14, validation_share=0.25), []
    trainer.add_event_handler(Events.EPOCH_COMPLETED, lambda: losses.append(trainer.state.metrics))
    trainer.run()
    assert len(losses[0]) == {GLAUCOMA: 2, DRUSEN: 4}[bundle]
    for task, first in losses[0].items():
        assert losses[-1][task] < 0.9 * first, task
    image = next(lists[bundle].glob("2.[jn][pi]*[gi]"))
    (shipped,), (ours,) = (analyse(image, tmp_path / "out", weights=path) for path in (None, tmp_path / "model.pt"))
    assert ours.model_version != shipped.model_version


def test_a_random_stem_is_not_frozen():
    parser = run_configs(GLAUCOMA, "train", encoder_weights=False, run=["@start_encoder"])
    assert all(weight.requires_grad for weight in parser.get_parsed_content("network").parameters())


@pytest.mark.parametrize("bundle", SHORT)
def test_an_interrupted_run_resumes_and_is_never_overwritten(tmp_path, lists, bundle):
    interrupt(build_trainer(bundle, lists, tmp_path, epochs=2), 2)
    assert [path.name for path in tmp_path.glob("*.pt")] == ["checkpoint.pt"]
    with pytest.raises(InputError, match="earlier run"):
        build_trainer(bundle, lists, tmp_path, epochs=2).run()
    with pytest.raises(InputError, match=r"own settings: {'epochs': 2}"):
        build_trainer(bundle, lists, tmp_path, epochs=3, resume=True).run()

    second, epochs = build_trainer(bundle, lists, tmp_path, epochs=2, resume=True), []
    second.add_event_handler(Events.EPOCH_STARTED, lambda: epochs.append(second.state.epoch))
    second.run()
    state = torch.load(tmp_path / "checkpoint.pt", weights_only=True)
    steps = 2 * SHORT[bundle]["samples_per_epoch"] // 4
    assert epochs == [2]
    assert state["lr_scheduler"]["last_epoch"] == steps
    assert max(moments["step"] for moments in state["optimizer"]["state"].values()) == steps


@pytest.mark.parametrize(("bundle", "score", "least"), [(GLAUCOMA, "disc_dice", 0.92), (DRUSEN, "drusen_dice", 0.8)])
def test_monai_fine_tunes_and_evaluates_without_touching_the_shipped_weights(tmp_path, lists, bundle, score, least):
    weights = bundle_root(bundle) / "models/model.pt"
    shipped = weights.read_bytes()
    training = monai_run(
        bundle, "train", "finetune", dataset_dir=lists[bundle], output_dir=tmp_path, epochs=1, **SHORT[bundle]
    )
    assert training.returncode == 0, training.stderr
    assert {"best.pt", "checkpoint.pt", "tensorboard"} < {path.name for path in tmp_path.iterdir()}
    before, after = (
        next(v for v in torch.load(path).values() if v.ndim == 4).flatten() for path in (weights, tmp_path / "model.pt")
    )
    assert torch.cosine_similarity(before, after, dim=0) > 0.9  # the first layer is still the shipped one
    scoring = monai_run(bundle, "train", "evaluate", dataset_dir=lists[bundle], output_dir=tmp_path)
    assert scoring.returncode == 0, scoring.stderr
    assert read_scores(tmp_path)[score] > least
    assert weights.read_bytes() == shipped


def test_the_resnet_keeps_the_layout_of_stored_version_1_weights():
    layout = [(name, tuple(weight.shape)) for name, weight in ResNetNet().state_dict().items()]
    assert hashlib.sha256(repr(layout).encode()).hexdigest()[:16] == "67be8492dd3e3329"


def test_a_version_1_run_resumes_and_its_weights_bring_their_own_network(tmp_path, lists):
    interrupt(build_trainer(GLAUCOMA, lists, tmp_path, epochs=2, encoder="resnet18"), 2)
    state = torch.load(tmp_path / "checkpoint.pt")
    assert [group["task"] for group in state["optimizer"]["param_groups"]] == ["segmentation", "classification"]
    with pytest.raises(InputError, match=r"own settings: {'encoder': 'resnet18'}"):
        build_trainer(GLAUCOMA, lists, tmp_path, epochs=2, resume=True).run()
    del state["settings"]["encoder"], state["network"]._metadata["eyebundles"]
    version_1 = ("network", "optimizer", "lr_scheduler", "trainer", "settings")
    torch.save({name: state[name] for name in version_1}, tmp_path / "checkpoint.pt")
    build_trainer(GLAUCOMA, lists, tmp_path, epochs=2, resume=True).run()
    parser = run_configs(GLAUCOMA, "inference", weights=tmp_path / "model.pt", run=["@load_weights"])
    inferer = parser.get_parsed_content("inferer")
    assert (inferer.view_px, inferer.disc_diameters) == (160, 2.2)


def test_fine_tuning_refits_the_calibration_or_drops_it(tmp_path, lists, monkeypatch):
    def calibration_after(name, validation_share):
        settings = {"dataset_dir": lists[GLAUCOMA], "output_dir": tmp_path / name, "samples_per_epoch": 4}
        run_configs(
            GLAUCOMA, "train", "finetune", epochs=1, prevalence=0.3, validation_share=validation_share, **settings
        )
        return eyebundles.glaucoma(lists[GLAUCOMA] / "3.jpg", tmp_path / name, weights=tmp_path / name / "model.pt")[0]

    monkeypatch.setattr("eyebundles.fundus.training.calibrator.MIN_CASES", 2)
    assert calibration_after("refitted", 0.8).refer is True
    assert torch.load(tmp_path / "refitted/model.pt")["calibration"][3] == pytest.approx(0.3)
    dropped = calibration_after("dropped", 0)
    assert (dropped.refer, dropped.message) == (None, "the probability is not calibrated")


def test_in_fine_tuning_the_starting_weights_supply_only_the_missing_labels():
    shipped = bundle_root(GLAUCOMA) / "models/model.pt"
    picture, mask = drawn_eye(0.8, (300, 400))
    view = torch.tensor(np.array(picture)[172:428, 272:528]).permute(2, 0, 1) / 255
    known = torch.tensor([False, True])
    batch = {
        "image": view.expand(2, -1, -1, -1),
        "label": torch.zeros(2, 2, 256, 256),
        "has_disc": known,
        "has_cup": known,
    }
    batch["glaucoma"] = batch["right_eye"] = torch.tensor([np.nan, 0])
    completed = Rehearsal(None, shipped, "cpu").completed(batch)
    assert dice(completed["label"][0, 0].numpy() > 0.5, mask[172:428, 272:528] > 0) > 0.9
    assert completed["has_cup"].all()
    assert not completed["label"][1].any()
    assert completed["glaucoma"][0] > completed["glaucoma"][1] == 0


@pytest.mark.parametrize(("bundle", "data"), [(GLAUCOMA, "drawn_list"), (DRUSEN, "phantom_list")])
def test_a_second_evaluation_keeps_the_files_of_the_first(request, tmp_path, bundle, data):
    settings = {"dataset_dir": request.getfixturevalue(data), "output_dir": tmp_path}
    run_configs(bundle, "train", "evaluate", **settings)
    first = {path.with_stem(f"{path.stem}-earlier-1"): path.read_bytes() for path in tmp_path.iterdir()}
    run_configs(bundle, "train", "evaluate", **settings)
    assert {path: path.read_bytes() for path in tmp_path.glob("*-earlier-*")} == first
    assert len(list(tmp_path.iterdir())) == 2 * len(first) > 10
