import numpy as np
import pytest
import torch
from ignite.engine import Events
from PIL import Image

import eyebundles
from eyebundles.bundle import DRUSEN, GLAUCOMA, bundle_root, run_configs
from eyebundles.errors import InputError
from eyebundles.oct.phantom import make_phantom
from helpers import drawn_eye, monai_run, read_scores

SHORT = {
    GLAUCOMA: {"encoder_weights": False, "samples_per_epoch": 32, "batch_size": 4},
    DRUSEN: {"samples_per_epoch": 48, "batch_size": 4},
}


@pytest.fixture(scope="module")
def lists(tmp_path_factory):
    """A folder with an index.csv for each bundle, in which some labels are missing."""
    photographs, scans = tmp_path_factory.mktemp("photographs"), tmp_path_factory.mktemp("scans")
    rows = ["image,mask,disc,glaucoma"]
    for index, cdr in enumerate([0.3, 0.8] * 4):
        picture, mask = drawn_eye(cdr, (250 + 15 * index, 300), seed=index)
        picture.save(photographs / f"{index}.jpg")
        Image.fromarray(np.uint8(255) * (mask > 0) if index == 0 else mask).save(photographs / f"{index}.png")
        rows.append({0: "0.jpg,,0.png,", 1: "1.jpg,,,1"}.get(index, f"{index}.jpg,{index}.png,,{index % 2}"))
    (photographs / "index.csv").write_text("\n".join(rows))

    for index in range(4):
        phantom = make_phantom((3, 224, 384), (11.5, 3.9, 500), seed=index)
        phantom.save(scans / f"{index}.nii")
        np.savez(scans / f"{index}.npz", **dict(list(vars(phantom.surfaces).items())[index % 2 :]))
    (scans / "index.csv").write_text("image,surfaces\n" + "".join(f"{i}.nii,{i}.npz\n" for i in range(4)))
    return {GLAUCOMA: photographs, DRUSEN: scans}


def build_trainer(bundle, lists, output, **settings):
    parser = run_configs(
        bundle, "train", dataset_dir=lists[bundle], output_dir=output, run=[], **SHORT[bundle], **settings
    )
    return parser.get_parsed_content("train#trainer")


@pytest.mark.parametrize(("bundle", "analyse"), [(GLAUCOMA, eyebundles.glaucoma), (DRUSEN, eyebundles.drusen)])
def test_a_short_training_lowers_every_loss_and_its_weights_load(tmp_path, lists, bundle, analyse):
    trainer, losses = build_trainer(bundle, lists, tmp_path, epochs=8, val_interval=8, validation_share=0.25), []
    trainer.add_event_handler(Events.EPOCH_COMPLETED, lambda: losses.append(trainer.state.metrics))
    trainer.run()
    assert len(losses[0]) == {GLAUCOMA: 2, DRUSEN: 4}[bundle]
    for task, first in losses[0].items():
        assert losses[-1][task] < 0.9 * first, task
    image = next(lists[bundle].glob("2.[jn][pi]*[gi]"))
    (shipped,), (ours,) = (analyse(image, tmp_path / "out", weights=path) for path in (None, tmp_path / "model.pt"))
    assert ours.model_version != shipped.model_version


def test_a_random_stem_is_not_frozen():
    parser = run_configs(GLAUCOMA, "train", encoder_weights=False, run=["@freeze_stem"])
    assert all(weight.requires_grad for weight in parser.get_parsed_content("network").parameters())


@pytest.mark.parametrize("bundle", SHORT)
def test_an_interrupted_run_resumes_and_is_never_overwritten(tmp_path, lists, bundle):
    def interrupt():
        raise KeyboardInterrupt

    first = build_trainer(bundle, lists, tmp_path, epochs=2)
    first.add_event_handler(Events.EPOCH_STARTED(once=2), interrupt)
    with pytest.raises(KeyboardInterrupt):
        first.run()
    assert [path.name for path in tmp_path.iterdir()] == ["checkpoint.pt"]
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
        bundle, "train", dataset_dir=lists[bundle], output_dir=tmp_path, epochs=1, weights=weights, **SHORT[bundle]
    )
    assert training.returncode == 0, training.stderr
    before, after = (next(iter(torch.load(path).values())).flatten() for path in (weights, tmp_path / "model.pt"))
    assert torch.cosine_similarity(before, after, dim=0) > 0.9  # the first layer is still the shipped one
    scoring = monai_run(bundle, "train", "evaluate", dataset_dir=lists[bundle], output_dir=tmp_path)
    assert scoring.returncode == 0, scoring.stderr
    assert read_scores(tmp_path)[score] > least
    assert weights.read_bytes() == shipped
