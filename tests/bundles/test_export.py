import numpy as np
import onnxruntime
import pytest
import torch
from monai.bundle import ckpt_export, onnx_export

from eyebundles.bundle import DRUSEN, GLAUCOMA, bundle_root, run_configs
from eyebundles.oct.grid import prepare_bscan
from eyebundles.oct.reading import read_scan


@pytest.fixture(params=[GLAUCOMA, DRUSEN])
def exporting(request, photograph):
    """The exporters' arguments, two real images, and PyTorch's output for them."""
    if request.param == GLAUCOMA:
        image = torch.tensor(np.asarray(photograph.crop((0, 400, 500, 900)).resize((192, 192)))).permute(2, 0, 1)
    else:
        scan, _ = read_scan(request.getfixturevalue("real_data") / "oct/samples/macula-line.vol")
        image = prepare_bscan(scan[0], (496, 384))[None]
    root, images = bundle_root(request.param), torch.stack([image, image.flip(-1)]) / 255
    network = run_configs(request.param, "inference", run=["@load_weights"], device="cpu").get_parsed_content("network")
    files = {
        "ckpt_file": "models/model.pt",
        "meta_file": "configs/metadata.json",
        "config_file": "configs/inference.json",
    }
    with torch.no_grad():
        return (
            {"net_id": "network_def", **{key: str(root / name) for key, name in files.items()}},
            images,
            network.eval()(images),
        )


def test_torchscript_gives_every_head(tmp_path, exporting):
    arguments, images, expected = exporting
    ckpt_export(filepath=str(tmp_path / "model.ts"), **arguments)
    torch.testing.assert_close(torch.jit.load(tmp_path / "model.ts")(images), expected, rtol=0, atol=1e-3)


def test_onnx_runtime_gives_every_head(tmp_path, exporting):
    arguments, images, expected = exporting
    options = {"input_names": ["image"], "dynamic_axes": {"image": {0: "batch"}}}
    onnx_export(
        filepath=str(tmp_path / "model.onnx"), input_shape=[3, *images.shape[1:]], converter_kwargs=options, **arguments
    )
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx", providers=["CPUExecutionProvider"])
    np.testing.assert_allclose(session.run(None, {"image": images.numpy()})[0], expected, atol=2e-3)
