import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from ignite.engine import Engine
from monai.transforms import LoadImage
from PIL import Image

from eyebundles.core.findings import failure
from eyebundles.fundus.evaluation import pixel_counts
from eyebundles.fundus.inference.views import Square
from eyebundles.fundus.io.masks import read_mask
from eyebundles.fundus.measures.disc import vertical_cdr, vertical_diameter_px
from eyebundles.fundus.metrics import CDRErrorMetric, MeanCDRError, SetScore
from eyebundles.fundus.types import GlaucomaPrediction, Look
from helpers import blank_photograph, ellipse

SHAPE = (140, 220)
FAILURE = failure("no_disc", "no optic disc found")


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


def score(name, *cases):
    metric, blank = SetScore(name), {"source": "a", "patient": "a", "has_cup": False}
    metric.update([{**blank, "input": blank_photograph((1, 4)), **case} for case in cases])
    return metric.compute()


@pytest.mark.parametrize(("name", "expected"), [("disc_dice", 13 / 21), ("cup_dice", 2 / 3), ("mean_score", 27 / 42)])
def test_dice_by_hand_where_the_disc_includes_the_cup_and_a_failure_scores_zero(name, expected):
    predicted, disc = GlaucomaPrediction(mask=np.array([[1, 2, 2, 1]])), np.array([[1, 1, 1, 1]])
    cases = [
        {"result": predicted, "label": np.array([[0, 1, 2, 1]]), "has_cup": True},
        {"result": predicted, "label": disc},
        {"failure": FAILURE, "label": disc},
    ]
    assert score(name, *cases) == pytest.approx(expected)


def diagnosed(probability, ill):
    return {"result": GlaucomaPrediction(glaucoma_probability=probability), "glaucoma": ill}


def test_the_auc_ignores_unlabelled_cases_and_counts_failed_ones_against_it():
    unlabelled, failed = {"result": GlaucomaPrediction(glaucoma_probability=0.9)}, {"failure": FAILURE, "glaucoma": 1}
    assert score("auc", diagnosed(0.1, 0), diagnosed(0.8, 1), unlabelled) == 1
    assert score("auc", diagnosed(0.1, 0), diagnosed(0.8, 1), failed) == 0.5
    assert np.isnan(score("auc", diagnosed(0.1, 0), diagnosed(0.2, 0)))


def test_pixel_counts_cover_the_whole_photograph():
    logits = torch.tensor([0.2, 0.4995, 0.3005]).log()[:, None, None].expand(3, 2, 2)
    label = np.zeros((5, 4), np.uint8)
    label[1, 1:], label[1, 1] = 1, 2
    result = GlaucomaPrediction(mask=label, look=Look(Square(0, 0, 2), logits, 0))
    case = {"input": blank_photograph((5, 4)), "result": result, "label": label}
    outside, inside = pixel_counts({**case, "has_cup": True})["cup"]
    assert (outside[0], outside[300], inside[300], inside.sum()) == (16, 3, 1, 1)
    assert pixel_counts({**case, "has_cup": False, "failure": FAILURE})["disc"][:, 0].tolist() == [17, 3]
