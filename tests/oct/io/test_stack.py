from pathlib import Path

import pytest

from eyebundles.core.errors import InputError
from eyebundles.oct.io.stack import stack_doubts


def doubts(names):
    return stack_doubts([Path(name) for name in names.split()])


@pytest.mark.parametrize(
    "names", ["b9.png b10.png B11.PNG", "p7_000.tif p7_002.tif p7_004.tif", "a.png b.png", "1.png"]
)
def test_a_plain_series_raises_no_doubt(names):
    assert doubts(names) == []


@pytest.mark.parametrize(
    ("names", "doubt"),
    [
        ("b1.png b2.png b5.png b6.png", "missing after b2.png"),
        ("OD_1.png OD_2.png OS_1.png OS_2.png", "not one numbered series"),
        ("v1_1.png v1_2.png v2_1.png v2_2.png", "not one numbered series"),
        ("b1.png b2.png overview.png", "not one numbered series"),
    ],
)
def test_missing_or_foreign_files_raise_a_doubt(names, doubt):
    assert doubt in doubts(names)[0]


def test_one_bscan_in_two_formats_is_an_error():
    with pytest.raises(InputError, match="b1 in 2 formats"):
        doubts("b1.png b1.tif b2.png b2.tif")
