import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from monai.bundle import ckpt_export
from torch import nn

from eyebundles import DrusenModel, GlaucomaModel, InputError, export, make_phantom
from eyebundles.cli import main
from eyebundles.core.bundle import DRUSEN, GLAUCOMA, bundle_root, run_configs
from eyebundles.core.runtime import default_device, run_network
from eyebundles.core.weights import Description, described_state
from eyebundles.fundus.weights import GlaucomaWeights
from eyebundles.oct.weights import SPECTRALIS, DrusenWeights

SUFFIXES = (".pt2", ".onnx")
UNET = {"_target_": "monai.networks.nets.UNet", "spatial_dims": 2, "channels": [4, 8], "strides": [2]}
DRUSEN_UNET = Description(DRUSEN, UNET | {"in_channels": 1, "out_channels": 4}, SPECTRALIS)
HERVELLA = Description(
    GLAUCOMA, {"_target_": "hervella", "width": 2, "retina_px": 90}, {"working_side_px": 90, "retina_px": 90}
)
ASGARI = Description(
    DRUSEN,
    {"_target_": "asgari", "design": "binary", "width": 2, "rows": 32, "columns": 48},
    {"grid": SPECTRALIS["grid"] | {"rows": 32, "columns": 48}, "design": "binary", "outer_rpe_offset_um": 15},
)


def untrained(folder, description):
    weights, kind = (GlaucomaWeights, GlaucomaModel) if description.bundle == GLAUCOMA else (DrusenWeights, DrusenModel)
    torch.manual_seed(0)
    torch.save(described_state(weights.build(description.network), description), folder / "model.pt")
    return kind.load(folder / "model.pt", device="cpu")


def assert_same(found, expected):
    assert expected.status != "failed"
    assert found.remarks == expected.remarks
    for name, value in expected.measures().items():
        assert getattr(found, name) == (pytest.approx(value, 1e-3, 1e-4) if isinstance(value, float) else value), name


@pytest.fixture(scope="module", params=SUFFIXES)
def suffix(request):
    return request.param


@pytest.fixture(scope="module")
def glaucoma_file(tmp_path_factory, suffix):
    path = tmp_path_factory.mktemp("export") / f"glaucoma{suffix}"
    assert main(["export", "glaucoma", "--output", str(path)]) == 0
    return path


@pytest.fixture(scope="module")
def small_file(tmp_path_factory, suffix):
    """From a process of its own, where nothing has yet used up a library's one warning."""
    folder = tmp_path_factory.mktemp("export")
    untrained(folder, DRUSEN_UNET)
    path = folder / f"new/unet{suffix}"
    script = "import sys, eyebundles.cli; eyebundles.cli.main(); eyebundles.DrusenModel.load(sys.argv[-1])"
    command = [sys.executable, "-c", script, "export", "drusen", "--weights", folder / "model.pt", "--output", path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, f"{path}\n", "")
    return path


def test_photographs_get_the_same_results_from_any_thread(glaucoma_file, photograph):
    photographs = [np.asarray(photograph.reduce(3)), np.asarray(photograph.reduce(2))[:, ::-1]]
    expected = GlaucomaModel.load(precision="float32", device="cpu").predict(photographs)
    assert [(eye.side, eye.refer) for eye in expected] == [("left", False), ("right", False)]
    model = GlaucomaModel.load(glaucoma_file, device="cpu")
    with ThreadPoolExecutor(4) as pool:
        found = [*model.predict(photographs), *pool.map(model.predict, photographs * 2)]
    for pair in zip(found, expected * 3, strict=True):
        assert_same(*pair)


def test_scans_of_any_size_get_the_same_results(tmp_path, suffix):
    model = DrusenModel.load(precision="float32", device="cpu")
    exported = DrusenModel.load(export(model, tmp_path / f"drusen{suffix}"), device="cpu")
    volume = make_phantom((5, 256, 384), (11.5, 3.9, 100)).voxels
    for scan in (volume, volume[2, :231, :300], volume[2, :, :64]):
        assert_same(*(each.predict(scan, spacing=(11.5, 3.9, 100)) for each in (exported, model)))


@pytest.mark.parametrize(
    ("name", "description", "shapes"),
    [("hervella.onnx", HERVELLA, [(1, 3, 90, 90), (3, 3, 101, 128)]), ("asgari.pt2", ASGARI, [(1, 1, 32, 48)])],
)
def test_the_papers_networks_keep_their_framing(tmp_path, name, description, shapes):
    model = untrained(tmp_path, description)
    exported = model.load(export(model, tmp_path / name), device="cpu")
    assert exported.inferer == replace(model.inferer, precision="float32")
    for images in map(torch.rand, shapes):
        torch.testing.assert_close(exported.network(images), model.folded(images), rtol=0, atol=1e-4)


def test_a_monai_network_is_exported_with_free_sides(small_file):
    images, model = torch.rand(3, 1, 50, 32), DrusenModel.load(small_file.parents[1] / "model.pt", device="cpu")
    found = DrusenModel.load(small_file, device="cpu").network(images)
    torch.testing.assert_close(found, model.folded(images), rtol=0, atol=1e-4)


def test_an_export_is_one_file_that_names_no_folder(small_file):
    assert list(small_file.parent.iterdir()) == [small_file]
    assert b"site-packages" not in small_file.read_bytes()


def test_a_run_records_float32_where_auto_means_bfloat16(tmp_path, monkeypatch, glaucoma_file, photograph):
    monkeypatch.setattr("eyebundles.core.runtime.has_native_bfloat16", lambda _: True)
    photograph.reduce(3).save(tmp_path / "eye.png")
    assert main(["glaucoma", f"{tmp_path}/eye.png", "-o", f"{tmp_path}/out", "--weights", str(glaucoma_file)]) == 0
    assert json.loads((tmp_path / "out/run.json").read_text())["precision"] == "float32"


def test_bfloat16_is_refused(small_file):
    with pytest.raises(InputError, match="runs in float32"):
        DrusenModel.load(small_file, precision="bfloat16")
    with pytest.raises(InputError, match="runs in float32"):
        run_network(DrusenModel.load(small_file).network, torch.rand(1, 1, 32, 32), "bfloat16")


def test_another_device_is_used_or_refused(monkeypatch, small_file):
    if small_file.suffix == ".onnx":
        with pytest.raises(InputError, match="runs on the CPU"):
            DrusenModel.load(small_file, device="meta")
    else:
        network = DrusenModel.load(small_file, device="meta").network
        assert network.compute(torch.empty(1, 1, 32, 32, device="meta")).is_meta
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert default_device(small_file).type == {".pt2": "cuda", ".onnx": "cpu"}[small_file.suffix]


@pytest.mark.cuda
def test_only_a_torch_export_goes_to_the_gpu(glaucoma_file, photograph):
    model = GlaucomaModel.load(glaucoma_file)
    assert model.network.marker.is_cuda == (glaucoma_file.suffix == ".pt2")
    expected = GlaucomaModel.load(device="cpu", precision="float32").predict(photograph)
    assert model.predict(photograph).vertical_cdr == pytest.approx(expected.vertical_cdr, abs=0.01)


def test_a_view_of_another_size_is_refused(glaucoma_file):
    with pytest.raises(InputError, match=r"takes \(3, 192, 192\), not \(3, 96, 96\)"):
        GlaucomaModel.load(glaucoma_file).network(torch.rand(1, 3, 96, 96))


def test_what_an_export_cannot_do_is_refused(tmp_path, small_file):
    with pytest.raises(InputError, match=f"but of {DRUSEN}"):
        GlaucomaModel.load(small_file)
    with pytest.raises(InputError, match="holds its own network"):
        DrusenModel.load(small_file, network_def=DRUSEN_UNET.network)
    with pytest.raises(InputError, match="is an export already"):
        export(DrusenModel.load(small_file), tmp_path / "again.pt2")


def test_training_from_an_export_is_refused(tmp_path, glaucoma_file, small_file, drawn_list, phantom_list):
    for bundle, weights, data in ((GLAUCOMA, glaucoma_file, drawn_list), (DRUSEN, small_file, phantom_list)):
        with pytest.raises(InputError, match="only predicts"):
            run_configs(bundle, "train", "finetune", weights=weights, dataset_dir=data, output_dir=tmp_path / bundle)


def test_damaged_and_missing_exports_are_refused(tmp_path, small_file):
    path, content = tmp_path / small_file.name, small_file.read_bytes()
    with pytest.raises(InputError, match="No such file"):
        DrusenModel.load(path)
    for damaged in (b"", content[: len(content) // 2], content.replace(b"input_shape", b"input_shapf")):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match=r"cannot be read|is damaged"):
            DrusenModel.load(path)


def test_another_tools_export_is_refused(tmp_path, suffix):
    path, program = tmp_path / f"theirs{suffix}", torch.export.export(nn.ReLU(), (torch.zeros(1, 1, 8, 8),))
    torch.export.save(program, path) if suffix == ".pt2" else torch.onnx.export(program, verbose=False).save(path)
    with pytest.raises(InputError, match="write the export with `eyebundles export`"):
        DrusenModel.load(path)


def test_torchscript_is_refused(tmp_path):
    (tmp_path / "model.ts").touch()
    with pytest.raises(InputError, match="TorchScript cannot be used"):
        DrusenModel.load(tmp_path / "model.ts")


@pytest.mark.parametrize(("name", "reason"), [("taken.pt2", "exists already"), ("new.ts", "ends in .pt2 or .onnx")])
def test_a_bad_name_changes_no_file(tmp_path, capsys, name, reason):
    (tmp_path / "taken.pt2").write_text("mine")
    assert main(["export", "drusen", "--output", str(tmp_path / name)]) == 2
    assert reason in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_without_onnx_runtime_the_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    (tmp_path / "old.onnx").touch()
    with pytest.raises(InputError, match="the export extra"):
        DrusenModel.load(tmp_path / "old.onnx")
    with pytest.raises(InputError, match="the export extra"):
        export(DrusenModel.load(), tmp_path / "new.onnx")


@pytest.mark.filterwarnings("ignore:`torch.jit.* is not supported:FutureWarning")
@pytest.mark.parametrize(("kind", "shape"), [(GlaucomaModel, (2, 3, 192, 192)), (DrusenModel, (2, 1, 128, 96))])
def test_the_shipped_networks_compile_as_the_model_zoo_asks(tmp_path, kind, shape):
    root, images = bundle_root(kind.bundle), torch.rand(shape)
    files = {
        "ckpt_file": "models/model.pt",
        "meta_file": "configs/metadata.json",
        "config_file": "configs/inference.json",
    }
    ckpt_export("network_def", str(tmp_path / "model.ts"), **{key: str(root / name) for key, name in files.items()})
    with torch.no_grad():
        expected = kind.load(device="cpu").network.eval()(images)
        torch.testing.assert_close(torch.jit.load(tmp_path / "model.ts")(images), expected, rtol=0, atol=1e-3)
