import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from ignite.engine import Engine
from monai.transforms import LoadImage
from PIL import Image

from eyebundles.fundus.measures import vertical_cdr, vertical_diameter_px
from eyebundles.fundus.metrics import CDRErrorMetric, MeanCDRError, RegionDice
from eyebundles.fundus.reading import read_mask
from helpers import ellipse

SHAPE = (140, 220)


def eye(cup_radii):
    """A disc 101 px tall and 61 px wide."""
    return ellipse(SHAPE, (70, 60), (50, 30)).astype(np.uint8) + ellipse(SHAPE, (70, 60), cup_radii)


def batch(*masks):
    return torch.from_numpy(np.stack(masks))[:, None]


def test_a_diameter_is_the_fullest_column_not_the_bounding_box():
    assert vertical_diameter_px(np.eye(9) + np.eye(9, k=1)) == 2


@given(st.integers(1, 49), st.integers(1, 29))
def test_cdr_depends_on_heights_alone(cup_rows, cup_columns):
    assert vertical_cdr(eye((cup_rows, cup_columns))) == (2 * cup_rows + 1) / 101


def test_files_give_the_vertical_error_through_either_reader(tmp_path):
    paths = [tmp_path / "predicted.png", tmp_path / "reference.png"]
    for path, radii in zip(paths, [(40, 10), (20, 10)], strict=True):  # equal widths: a swap would score 0
        Image.fromarray(eye(radii)).save(path)
    ours = [batch(read_mask(path, SHAPE)) for path in paths]
    swapped = [LoadImage(reader="PILReader", ensure_channel_first=True)(path)[None] for path in paths]
    assert swapped[0].shape[-2:] == SHAPE[::-1]
    assert CDRErrorMetric()(*ours).item() == pytest.approx(40 / 101)
    assert CDRErrorMetric(vertical_axis=-1)(*swapped).item() == pytest.approx(40 / 101)


def test_the_handler_averages_over_images_and_a_missed_disc_counts():
    empty, reference = np.zeros(SHAPE, np.uint8), eye((20, 10))
    engine = Engine(lambda engine, pair: pair)
    MeanCDRError().attach(engine, "cdr")
    data = [(batch(eye((25, 10)), empty), batch(reference, reference)), (batch(reference), batch(empty))]
    assert engine.run(data).metrics["cdr"] == pytest.approx((10 / 101 + 41 / 101) / 2)


def test_without_a_reference_the_error_is_unknown_not_zero():
    metric = CDRErrorMetric()
    metric(batch(eye((20, 10))), batch(np.zeros(SHAPE, np.uint8)))
    assert metric.aggregate().isnan().all()


def test_other_codings_and_one_hot_masks_are_refused():
    mask = batch(eye((20, 10)))
    with pytest.raises(ValueError, match="found"):
        CDRErrorMetric()(mask, mask * 127)
    with pytest.raises(ValueError, match="batch, 1"):
        CDRErrorMetric()(*[mask.expand(-1, 3, -1, -1)] * 2)


@pytest.mark.parametrize(("region", "expected"), [("disc", (6 / 7 + 1) / 2), ("cup", 2 / 3)])
def test_dice_by_hand_where_the_disc_includes_the_cup(region, expected):
    predicted = np.array([[1, 2, 2, 1]])
    metric = RegionDice(region)
    metric.update(
        [
            {"pred": predicted, "label": np.array([[0, 1, 2, 1]]), "has_cup": True},
            {"pred": predicted, "label": np.array([[1, 1, 1, 1]]), "has_cup": False},
        ]
    )
    assert metric.compute() == pytest.approx(expected)
