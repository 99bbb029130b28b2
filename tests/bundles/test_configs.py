import json

import pytest
import torch
from monai.bundle import ConfigWorkflow, run, verify_metadata, verify_net_in_out

from eyebundles.core.bundle import DRUSEN, GLAUCOMA, bundle_root, run_configs
from eyebundles.core.errors import InputError, root_cause

pytestmark = pytest.mark.parametrize("bundle", [GLAUCOMA, DRUSEN])


def config(bundle, name):
    return str(bundle_root(bundle) / "configs" / f"{name}.json")


@pytest.mark.parametrize("name", ["inference", "train"])
def test_monai_finds_every_property(bundle, name):
    workflow = ConfigWorkflow(
        config(bundle, name), logging_file=False, workflow_type=name, bundle_root=bundle_root(bundle)
    )
    workflow.initialize()
    assert workflow.check_properties() == []


def test_the_weights_are_small_and_load_strictly(bundle):
    path = bundle_root(bundle) / "models/model.pt"
    network = run_configs(bundle, "train", run=[]).get_parsed_content("network_def")
    assert not any(network.load_state_dict(torch.load(path, weights_only=True), strict=True))
    assert path.stat().st_size <= 15_000_000


def test_evaluation_scores_the_pipeline_that_users_run(bundle):
    """MONAI Label loads each config alone, so the two cannot share a file."""
    inference, train = (run_configs(bundle, name, run=[]) for name in ("inference", "train"))

    def described(parser, part):
        built = parser.get_parsed_content(part)
        steps = [step for step in getattr(built, "transforms", [built]) if "Label" not in type(step).__name__]
        return [(type(step), vars(step)) for step in steps]

    assert repr(inference.get_parsed_content("network_def")) == repr(train.get_parsed_content("network_def"))
    for part in ("preprocessing", "inferer", "postprocessing"):
        assert described(inference, part) == described(train, f"validate#{part}")


def test_the_network_has_the_shapes_that_the_metadata_states(bundle):
    verify_net_in_out("network_def", config(bundle, "metadata"), config(bundle, "inference"), device="cpu", n=4, any=70)


def test_the_metadata_follows_monais_schema(bundle, real_data):
    verify_metadata(config(bundle, "metadata"), real_data / "meta_schema_20240725.json")
    metadata = json.loads((bundle_root(bundle) / "configs/metadata.json").read_text())
    assert metadata["version"] in metadata["changelog"]


@pytest.mark.parametrize("configs", [["inference"], ["train", "evaluate"], ["train"]])
def test_a_run_without_data_is_an_error(tmp_path, bundle, configs):
    offline = {"encoder_weights": False} if (bundle, configs) == (GLAUCOMA, ["train"]) else {}
    with pytest.raises(InputError, match="--dataset_dir"):
        run_configs(bundle, *configs, output_dir=tmp_path, **offline)


@pytest.mark.parametrize(
    ("configs", "typed", "meant"),
    [
        (["inference"], "precison", "precision"),
        (["inference", "measure"], "correction", "corrections"),
        (["train"], "epoch", "epochs"),
        (["train", "evaluate"], "output", "output_dir"),
    ],
)
@pytest.mark.filterwarnings("ignore:parsing config_file")
def test_monai_refuses_a_mistyped_setting(tmp_path, bundle, configs, typed, meant):
    files = [config(bundle, name) for name in configs]
    with pytest.raises(RuntimeError) as caught:
        run(config_file=files, logging_file=False, output_dir=str(tmp_path / "out"), **{typed: 3})
    assert str(root_cause(caught.value)) == f"there is no setting {typed}; did you mean {meant}?"
    assert not (tmp_path / "out").exists()


def test_a_setting_that_the_run_does_not_use_is_named(tmp_path, bundle, caplog):
    with pytest.raises(InputError, match="finished run"):
        run_configs(bundle, "inference", "measure", dataset_dir=tmp_path, precision="float32")
    assert caplog.messages == ["The setting precision has no effect on this run"]
