import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import eyebundles
from helpers import ellipse, read_table


@pytest.fixture(autouse=True, params=["16f918c", "5730435", "d77cc1a"])
def study(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.unpack_archive(Path(__file__).parents[1] / f"stored/runs-{request.param}.zip")


def correct():
    (path,) = Path("glaucoma/mask").glob("*.png")
    disc, cup = (ellipse((600, 800), (330, 250), (radius, radius)) for radius in (49.9, 39.9))
    Image.fromarray(disc.astype(np.uint8) + cup).save(path)
    return path


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("run", ["glaucoma", "drusen"])
def test_measure_gives_the_stored_table_and_changes_nothing(run):
    before = contents(run)
    eyebundles.measure(run, "out", progress=False)
    for old, new in zip(*(read_table(Path(folder, "results.csv")) for folder in (run, "out")), strict=True):
        assert {name: new[name].removeprefix(f"../{run}/") for name in old} == old
    assert contents(run) == before


def test_stored_surfaces_are_corrected_with_the_stored_settings():
    (path,) = Path("drusen/surfaces").glob("*.npz")
    np.savez_compressed(path, **dict(np.load(path)))
    (row,), (old,) = eyebundles.measure("drusen", "out", progress=False), read_table(Path("drusen/results.csv"))
    assert (row.outlines, row.side) == ("corrected", "left")
    assert row.drusen_volume_mm3 == pytest.approx(float(old["drusen_volume_mm3"]), rel=1e-5)


def test_a_correction_holds_before_and_after_a_new_run():
    correct()
    table = Path("glaucoma/results.csv").read_bytes()
    for _ in range(2):
        row, _ = eyebundles.measure("glaucoma", "out", progress=False)
        assert (row.vertical_cdr, row.patient, row.own_columns) == (79 / 99, "007", {"Visit": "1"})
        assert "too few colours" in row.message
        eyebundles.glaucoma("eyes.csv", "glaucoma", progress=False)
    assert Path("glaucoma/results-earlier-1.csv").read_bytes() == table


def test_without_its_journal_a_correction_is_kept_and_named():
    drawn = (path := correct()).read_bytes()
    for name in (".eyebundles", "eyebundles-journal"):
        shutil.rmtree(Path("glaucoma", name), ignore_errors=True)
    eyebundles.glaucoma("eyes.csv", "glaucoma", progress=False)
    row, _ = eyebundles.measure("glaucoma", "out", progress=False)
    assert (path.read_bytes(), f"{path.name} was not used" in row.message) == (drawn, True)


def test_a_later_format_is_refused():
    record = json.loads(Path("drusen/run.json").read_text())
    Path("drusen/run.json").write_text(json.dumps(record | {"format": 99}))
    with pytest.raises(eyebundles.InputError, match="later release"):
        eyebundles.measure("drusen", "out")


def test_a_lists_own_columns_do_not_follow_into_a_later_journal():
    Path("eyes.csv").write_text("image\na.jpg")
    eyebundles.glaucoma("eyes.csv", "glaucoma", progress=False)
    assert "Visit" not in Path("glaucoma/eyebundles-journal/journal.jsonl").read_text()
