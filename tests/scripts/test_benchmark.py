"""The benchmark's parts run, and its baseline does the same job. No time is judged here."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from helpers import read_table


@pytest.fixture(autouse=True)
def scripts(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "scripts")


def test_a_timed_run_writes_results_and_fills_its_row(tmp_path, drawn_list, capsys):
    from benchmarks.inference import COMMAND, Bench
    from benchmarks.samples import Sample

    bench = Bench([drawn_list / "2.jpg"], "cpu", 1, tmp_path)
    bench.report(Sample("glaucoma", "drawn", [drawn_list / "2.jpg"], 1), COMMAND)
    assert [0 < float(row["vertical_cdr"]) < 1 for row in read_table(bench.output / "results.csv")] == [True]
    assert capsys.readouterr().out.startswith("| glaucoma | drawn | command |")


def test_the_baseline_saves_masks_of_the_photographs_size(tmp_path, drawn_list, monkeypatch):
    from benchmarks import plain
    from benchmarks.samples import Sample

    narrow = plain.GlaucomaNet(width=2)
    monkeypatch.setattr(plain, "GlaucomaNet", lambda: narrow)
    folder = Sample("glaucoma", "drawn", [drawn_list / "2.jpg"], 2).copies(2, tmp_path)
    plain.infer("glaucoma", folder, tmp_path / "out", "cpu")
    assert [Image.open(path).size for path in (tmp_path / "out").rglob("*.png")] == [(800, 600)] * 2


def test_in_float32_our_steps_are_those_of_two_plain_adams(tmp_path, drawn_list):
    from benchmarks.samples import labelled_list
    from benchmarks.training import steps

    folder = labelled_list("glaucoma", [drawn_list / "2.jpg", drawn_list / "3.jpg"], 7, tmp_path)
    settings = {"dataset_dir": folder, "device": "cpu", "precision": "float32", "width": 8, "retina_px": 96}
    plain, ours = (
        steps("glaucoma", way, 6, 1, ["paper/recipe"], settings | {"learning_rate": 1e-3})["losses"]
        for way in ("plain", "ours")
    )
    assert np.ptp(plain) > 0.05
    assert ours == pytest.approx(plain, rel=2e-3)
