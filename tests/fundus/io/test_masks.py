import numpy as np
import pytest
from PIL import Image

from eyebundles.core.errors import InputError
from eyebundles.fundus.training.labels import LoadDiscLabeld
from helpers import blank_photograph, ellipse, read_table

SHAPE = (60, 80)
MASK = ellipse(SHAPE, (30, 30), (20, 18)).astype(np.uint8) + ellipse(SHAPE, (30, 30), (9, 8))


def load(folder, mode="L", **codings):
    for column, coding in codings.items():
        Image.fromarray(np.array(coding, np.uint8)[MASK]).convert(mode).save(folder / f"{column}.png")
    return LoadDiscLabeld()(
        {"input": blank_photograph(SHAPE), **{column: folder / f"{column}.png" for column in codings}}
    )


@pytest.mark.parametrize("mode", ["L", "RGB"])
@pytest.mark.parametrize(
    "codings",
    [
        {"mask": (0, 1, 2)},
        {"mask": (255, 128, 0)},
        {"disc": (0, 255, 255), "cup": (0, 0, 1)},
        {"disc": (0, 191, 255), "cup": (0, 128, 191)},
    ],
)
def test_codings_read_alike(tmp_path, codings, mode):
    case = load(tmp_path, mode, **codings)
    assert np.array_equal(case["label"], MASK)
    assert case["has_cup"]


@pytest.mark.parametrize(
    "codings", [{"mask": (0, 1, 1)}, {"mask": (0, 255, 255)}, {"mask": (255, 128, 128)}, {"disc": (0, 7, 7)}]
)
def test_a_disc_alone_has_no_cup(tmp_path, codings):
    case = load(tmp_path, **codings)
    assert np.array_equal(case["label"], MASK > 0)
    assert not case["has_cup"]


@pytest.mark.parametrize(
    ("column", "coding"),
    [
        ("mask", (0, 128, 255)),
        ("mask", (255, 0, 0)),
        ("mask", (2, 1, 0)),
        ("mask", (0, 0, 2)),
        ("mask", (0, 2, 1)),
        ("mask", (255, 0, 128)),
        ("mask", (0, 191, 255)),
        ("disc", (255, 0, 0)),
        ("disc", (0, 1, 2)),
        ("disc", (0, 128, 255)),
    ],
)
def test_an_unknown_coding_is_refused_with_its_values(tmp_path, column, coding):
    with pytest.raises(InputError) as refusal:
        load(tmp_path, **{column: coding})
    assert f"{column}.png: has the values {sorted(set(coding))}" in str(refusal.value)


@pytest.mark.parametrize(
    ("indices", "palette"), [((0, 1, 2), [0, 0, 0, 128, 0, 0, 0, 128, 0]), ((0, 2, 1), [255] * 3 + [0] * 3 + [128] * 3)]
)
def test_a_palette_colours_our_coding_or_holds_refuges(tmp_path, indices, palette):
    picture = Image.fromarray(np.array(indices, np.uint8)[MASK])
    picture.putpalette(palette)
    picture.save(tmp_path / "a.png")
    assert np.array_equal(
        LoadDiscLabeld()({"input": blank_photograph(SHAPE), "mask": tmp_path / "a.png"})["label"], MASK
    )


def test_swapped_disc_and_cup_are_refused(tmp_path):
    with pytest.raises(InputError, match="swapped"):
        load(tmp_path, disc=(0, 0, 255), cup=(0, 255, 255))


@pytest.mark.parametrize("column", ["disc", "mask"])
def test_the_disc_is_refused_as_its_own_cup(tmp_path, column):
    with pytest.raises(InputError, match=r"cup\.png: fills its disc"):
        load(tmp_path, **{column: (0, 255, 255), "cup": (0, 255, 255)})


def test_real_soft_maps_give_the_mask_where_three_experts_agree(real_data):
    folder = real_data / "fundus/drishti-training"
    for row in read_table(folder / "index.csv")[:3]:
        name, blank = (folder / row["image"]).stem, blank_photograph(Image.open(folder / row["image"]).size[::-1])
        disc, cup = (folder / f"GT/{name}/SoftMap/{name}_{region}segSoftmap.png" for region in ("OD", "cup"))
        soft = LoadDiscLabeld()({"input": blank, "disc": disc, "cup": cup})
        assert np.array_equal(soft["label"], LoadDiscLabeld()({"input": blank, "mask": folder / row["mask"]})["label"])
