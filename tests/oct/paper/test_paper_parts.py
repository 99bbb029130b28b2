import numpy as np
import pytest
import torch

from eyebundles.oct.io.layout import Layout
from eyebundles.oct.measures.drusen import DrusenRule
from eyebundles.oct.measures.spacing import Spacing
from eyebundles.oct.paper.designs import DESIGNS
from eyebundles.oct.paper.loss import PaperLoss, region_targets
from eyebundles.oct.paper.network import PaperNet
from eyebundles.oct.paper.pipeline import EdgeSurfacesd, FixedGrid, RandFlipShiftd
from helpers import blank_scan

LINES = torch.tensor([10.5, 30.5, 36.5])[None, :, None].expand(2, 3, 64)
ALL = {"rpe", "bm", "drusen"}


@pytest.mark.parametrize(
    ("design", "reached"),
    [
        ("binary", {"drusen": {"drusen"}}),
        ("multiclass", {"rpe_bm": {"rpe_bm"}}),
        ("multiclass_drusen", {"rpe_bm_drusen": {"rpe_bm_drusen"}}),
        ("two_decoders", {"rpe": {"rpe"}, "bm": {"bm"}}),
        ("disconnected", {name: {name} for name in ALL}),
        ("gradient_flow", dict.fromkeys(ALL, ALL)),
        ("proposed", {name: {name} for name in ALL}),
        ("duke", {name: {name} for name in ("ilm", "rpe", "bm")}),
    ],
)
def test_which_loss_reaches_which_decoder(design, reached):
    network, found = PaperNet(design, 4), {}
    for task, loss in PaperLoss(network.design)(network(torch.rand(2, 1, 64, 64)), {"label": LINES}).items():
        network.zero_grad(set_to_none=False)
        loss.backward(retain_graph=True)
        assert all(weight.grad.any() for weight in network.encoder.parameters())
        decoders = network.decoders.items()
        found[task] = {name for name, part in decoders if any(w.grad.any() for w in part.parameters())}
    assert found == reached


@pytest.mark.parametrize(("design", "affected"), [("disconnected", 1), ("proposed", 3)])
def test_connections_without_gradients_still_carry_maps(design, affected):
    network, bscan = PaperNet(design, 4).eval(), torch.rand(1, 1, 32, 32)
    before = network(bscan)[0]
    network.decoders["drusen"][0].block[1][1].bias.data += 5
    assert (network(bscan)[0] != before).flatten(1).any(1).sum() == affected


@pytest.mark.parametrize("width", [8, 32])
def test_all_designs_have_one_capacity(width):
    with torch.device("meta"):
        sizes = [sum(weight.numel() for weight in PaperNet(name, width).parameters()) for name in DESIGNS]
    assert max(sizes) < 1.03 * min(sizes)


def test_brightness_and_contrast_do_not_matter():
    network, bscan = PaperNet(width=2).eval(), torch.rand(1, 1, 32, 32)
    torch.testing.assert_close(network(bscan), network(bscan / 2 + 0.3), atol=1e-3, rtol=0)


def test_generalised_dice_by_hand_without_the_unlabelled_columns():
    lines, logits = LINES.clone(), torch.zeros(2, 1, 64, 64)
    lines[:, 2, :10], logits[..., :10] = np.nan, 9
    shared, total = 3 / 6**2 + 29 / 58**2, (32 + 6) / 6**2 + (32 + 58) / 58**2  # 6 of 64 rows, at probability 0.5
    assert PaperLoss(DESIGNS["binary"])(logits, {"label": lines})["drusen"] == pytest.approx(1 - 2 * shared / total)
    lines[:, 2] = np.nan
    losses = PaperLoss(DESIGNS["proposed"])(logits.expand(-1, 3, -1, -1), {"label": lines})
    assert [name for name, loss in losses.items() if loss is not None] == ["rpe"]


@pytest.mark.parametrize("name", DESIGNS)
def test_perfect_masks_with_a_speck_give_the_lines_back(name):
    design = DESIGNS[name]
    logits = region_targets(LINES, 64, design) * 20 - 10
    logits[:, design.regions.index("bm" if "bm" in design.regions else "drusen"), 3, 20:23] = 10
    step = EdgeSurfacesd(design, DrusenRule(15, 15, 4), FixedGrid(3.872, 22.5, 64, 64))
    scan = blank_scan(Layout((2, 128, 100), Spacing(depth_um=5)))
    found = step({"pred": logits.transpose(0, 1), "input": scan})["outline"].surfaces
    np.testing.assert_allclose([found.rpe + 3, found.bm], np.broadcast_to([[[61.5]], [[73.5]]], (2, 2, 100)), atol=1e-4)
    assert np.allclose(found.ilm, 21.5) if name == "duke" else np.isnan(found.ilm).all()


@pytest.mark.parametrize("seed", range(4))
def test_lines_move_with_a_flipped_and_shifted_bscan(seed):
    rows, image = np.arange(20, 60), torch.zeros(1, 80, 40, dtype=torch.uint8)
    image[0, rows, np.arange(40)] = 255
    moved = RandFlipShiftd().set_random_state(seed)({"image": image, "label": np.tile(rows.astype("f4"), (3, 1))})
    bscan = moved["image"][0]
    np.testing.assert_array_equal(moved["label"][1], np.where(bscan.any(0), bscan.argmax(0), np.nan))
