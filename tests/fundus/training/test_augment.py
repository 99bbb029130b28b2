import math

import numpy as np
import pytest
import torch

from eyebundles.fundus.inference.inferer import TwoLookInferer
from eyebundles.fundus.inference.views import Circle
from eyebundles.fundus.paper.whole import RandWholeViewd, whole_view
from eyebundles.fundus.training.augment import RandLookd
from eyebundles.fundus.training.camera import RandCamerad
from helpers import ellipse

SHAPE, CENTRE = (400, 500), (200, 400)


def right_eye(glaucoma=1):
    """Red is the disc, green the cup, and blue a mark on the disc's temporal side."""
    layers = [ellipse(SHAPE, CENTRE, (40, 40)), ellipse(SHAPE, CENTRE, (20, 20)), ellipse(SHAPE, (200, 350), (8, 8))]
    image = torch.from_numpy(np.stack(layers) * np.uint8(255))
    labels = {"label": image[:2], "disc_circle": Circle.of(layers[0]), "has_cup": True, "glaucoma": glaucoma}
    return {"image": image, **labels}


def looks(case, warp_share):
    transform = RandLookd(
        TwoLookInferer(96, 2.5), torch.nn.Conv2d(3, 5, 1), whole_share=0, warp_share=warp_share
    ).set_random_state(0)
    return [transform(case) for _ in range(30)]


def test_labels_follow_the_image_and_the_side_follows_the_mirror():
    views = looks(right_eye(), warp_share=0.5)
    assert {view["right_eye"] for view in views} == {0, 1}
    for view in views:
        assert view["image"][:2].equal(view["label"])
        if (mark := Circle.of(view["image"][2].numpy() > 0.5)) is not None:
            assert view["right_eye"] == (mark.column < 48)


@pytest.mark.parametrize("glaucoma", [0, 1])
def test_a_warped_cup_keeps_the_diagnosis_only_if_it_agrees(glaucoma):
    views = looks(right_eye(glaucoma), warp_share=1)
    ratios = np.array([math.sqrt(view["label"][1].sum() / view["label"][0].sum()) for view in views])
    kept = np.array([view["glaucoma"] == glaucoma for view in views])
    assert ratios.min() < 0.42 < 0.58 < ratios.max()
    assert 0 < kept.sum() < len(kept)
    assert (ratios[kept] > 0.49).all() if glaucoma else (ratios[kept] < 0.51).all()


def test_any_camera_gives_a_valid_picture_even_of_a_black_view():
    transform = RandCamerad(prob=1).set_random_state(0)
    for image in [torch.zeros(3, 64, 64), whole_view(right_eye()["image"], 64)] * 15:
        result = transform({"image": image})["image"]
        assert result.shape == image.shape
        assert 0 <= result.min() <= result.max() <= 1
        assert (result.max() > 0.02) == image.any()


@pytest.mark.parametrize(("shape", "side"), [((300, 400), 720), ((500, 400), 900)])
def test_the_papers_view_makes_the_retina_720_px_wide(shape, side):
    view = whole_view(torch.full((3, *shape), 255, dtype=torch.uint8), 720)
    assert view.shape == (3, side, side)
    assert view[0, side // 2].sum() == pytest.approx(720, abs=1)


def test_the_papers_augmentation_spans_its_scales_and_angles():
    spot = torch.from_numpy(ellipse((100, 100), (49.5, 79.5), (5, 5)) * np.uint8(255)).expand(3, -1, -1)
    transform = RandWholeViewd(100).set_random_state(0)
    spots = [Circle.of(transform({"image": spot})["image"][0].numpy() > 0.5) for _ in range(200)]
    moved = np.array([complex(spot.column - 50, spot.row - 50) for spot in spots]) / 30
    for values, limit in ((np.log2(np.abs(moved)), 0.25), (np.angle(moved, deg=True), 45)):
        assert (values.min(), values.max()) == pytest.approx((-limit, limit), rel=0.06)
