import numpy as np
import onnxruntime
import pytest
import torch
from monai.bundle import onnx_export

from eyebundles.core.bundle import DRUSEN, GLAUCOMA, bundle_root, run_configs
from eyebundles.oct.inference.grid import prepare_bscan
from eyebundles.oct.io.reading import read_scan


@pytest.fixture(params=[GLAUCOMA, DRUSEN])
def exporting(request, photograph):
    """The exporters' arguments, the network, two real images, and its output for them."""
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
            network,
            images,
            network.eval()(images),
        )


@pytest.mark.filterwarnings("error")
def test_torch_export_gives_every_head_for_any_batch(tmp_path, exporting):
    _, network, images, expected = exporting
    network.to(memory_format=torch.contiguous_format)
    program = torch.export.export(network, (images,), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}])
    torch.export.save(program, tmp_path / "model.pt2")
    loaded = torch.export.load(tmp_path / "model.pt2").module()
    torch.testing.assert_close(loaded(images[[0, 1, 0]]), expected[[0, 1, 0]], rtol=0, atol=1e-3)


def test_onnx_runtime_gives_every_head(tmp_path, exporting):
    arguments, _, images, expected = exporting
    onnx_export(filepath=str(tmp_path / "model.onnx"), input_shape=list(images.shape), **arguments)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx", providers=["CPUExecutionProvider"])
    (found,) = session.run(None, {session.get_inputs()[0].name: images.numpy()})
    np.testing.assert_allclose(found, expected, atol=2e-3)
