import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from scipy import ndimage
from skimage.metrics import structural_similarity

from eyebundles.cli import main
from eyebundles.core.bundle import GLAUCOMA, run_configs
from eyebundles.core.errors import InputError
from eyebundles.fundus.paper.angiography import AngiogramLoss
from eyebundles.fundus.paper.registration import register
from helpers import read_table

SIDE = 700


def warp(points, scale, degrees, shift, barrel):
    """Where the angiogram's (x, y) points lie in the photograph, as complex numbers."""
    outward = (points - (1 + 1j) * SIDE / 2) / SIDE
    return SIDE * (
        outward * (1 + barrel * abs(outward) ** 2) * scale * np.exp(1j * np.radians(degrees)) + shift + 0.5 + 0.5j
    )


def angiogram_of(photograph, *known):
    """Bright vessels on a noisy ground, under a known warp."""
    red, green, _ = np.asarray(photograph, float).transpose(2, 0, 1)
    vessels = (60 + 6 * (ndimage.median_filter(green, 15) - green)).clip(30, 255) * (red > 40)
    rows, columns = np.indices((SIDE, SIDE))
    source = warp(columns + 1j * rows, *known)
    warped = ndimage.map_coordinates(vessels, [source.imag, source.real], order=1)
    return Image.fromarray(
        (warped * np.random.default_rng(0).normal(1, 0.1, warped.shape)).clip(0, 255).astype(np.uint8)
    )


@pytest.fixture(scope="module")
def small(photograph):
    return photograph.resize((SIDE, SIDE))


@pytest.mark.parametrize("known", [(1, 0, 0, 0), (0.75, 14, 0.1 - 0.05j, 0), (1.3, -9, -0.08j, 0.15)])
def test_a_known_warp_is_recovered(small, known):
    transform = register(small, angiogram_of(small, *known)).transform
    points = (np.linspace(0, SIDE, 20)[:, None] + 1j * np.linspace(0, SIDE, 20)).ravel()
    pairs = [pair for pair in zip(warp(points, *known), points, strict=True) if abs(pair[0] / SIDE - 0.5 - 0.5j) < 0.4]
    errors = [abs(complex(*transform.TransformPoint((at.real, at.imag))) - point) for at, point in pairs]
    assert len(errors) > 50
    assert np.median(errors) < 0.5
    assert np.percentile(errors, 95) < 1.5


def test_another_eye_is_refused(small):
    with pytest.raises(InputError, match="vessels do not match"):
        register(small, angiogram_of(ImageOps.mirror(small), 1, 0, 0, 0))


def test_the_real_pair_registers(real_data):
    colour, angiogram = (
        Image.open(real_data / f"fundus/samples/angiography-pair/{n}.jpg") for n in ("colour", "angiogram")
    )
    assert register(colour, angiogram).correlation > 0.75


def test_the_loss_is_negative_ssim_and_ignores_what_is_outside_the_field():
    first, second = np.random.default_rng(0).random((2, 40, 60), np.float32)
    second = (first + second) / 2
    field = np.broadcast_to(np.arange(60) < 30, (40, 60)).astype(np.float32)
    loss = AngiogramLoss()(torch.tensor(first)[None, None], {"label": torch.tensor(np.stack([second, field]))[None]})
    options = {"data_range": 1, "gaussian_weights": True, "use_sample_covariance": False}
    assert -loss["angiogram"] == pytest.approx(
        structural_similarity(first[:, :30], second[:, :30], **options), abs=1e-4
    )


def test_registered_pairs_pre_train_a_network_that_training_starts_from(tmp_path, small, capsys):
    for index, degrees in enumerate((5, -8)):
        small.save(tmp_path / f"colour{index}.png")
        angiogram_of(small, 1.1, degrees, 0, 0).save(tmp_path / f"{index}.png")
    (tmp_path / "pairs.csv").write_text(
        "image,angiogram,patient\ncolour0.png,0.png,a\ncolour1.png,1.png,b\ncolour0.png,x.png,c"
    )
    assert main(["register", str(tmp_path / "pairs.csv"), "-o", str(tmp_path / "pairs")]) == 3
    assert "line 4" in capsys.readouterr().err
    assert [row["patient"] for row in read_table(tmp_path / "pairs/index.csv")] == ["a", "b"]

    size, configs = {"width": 8, "retina_px": 96}, ["train", "paper/recipe", "paper/pretrain"]
    settings = {"dataset_dir": tmp_path / "pairs", "validation_share": 0.5, "learning_rate": 2e-3, **size}
    run_configs(GLAUCOMA, *configs, output_dir=tmp_path / "run", epochs=30, **settings)
    weights = tmp_path / "run/best.pt"
    state = torch.load(tmp_path / "run/checkpoint.pt")
    assert state["best"]["best_metric"] == pytest.approx(-state["lr_scheduler"]["best"]["angiogram"][0])
    assert state["best"]["best_metric_epoch"] > 10
    parser = run_configs(GLAUCOMA, *configs[:2], encoder_weights=weights, run=["@start_encoder"], **size)
    last = parser.get_parsed_content("network_def").body.decoder[-1][0].weight.cpu()
    assert last.equal(torch.load(weights)["body.decoder.3.0.weight"])
