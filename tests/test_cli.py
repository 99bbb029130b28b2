import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

import eyebundles
from eyebundles.cli import main
from eyebundles.core.bundle import DRUSEN, GLAUCOMA, bundle_root
from eyebundles.oct.phantom import make_phantom
from helpers import drawn_eye, monai_run, read_table


@pytest.fixture
def study(tmp_path, monkeypatch):
    """A working folder with one good input for each bundle."""
    monkeypatch.chdir(tmp_path)
    drawn_eye()[0].save("eye.jpg", quality=95)
    make_phantom((3, 256, 384), (11.5, 3.9, 500)).save("scan.nii.gz")
    return tmp_path


@pytest.mark.parametrize(
    ("name", "bundle", "good", "measure"),
    [("glaucoma", GLAUCOMA, "eye.jpg", "vertical_cdr"), ("drusen", DRUSEN, "scan.nii.gz", "drusen_volume_mm3")],
)
def test_all_interfaces_give_one_table_and_bad_files_stop_nothing(study, name, bundle, good, measure):
    folder, content = study / "2024", Path(good).read_bytes()
    folder.mkdir()
    for prefix, part in {"1-empty": b"", "2-cut": content[:3000], "3-good": content, "4-text": b"hello"}.items():
        (folder / f"{prefix}-{good}").write_bytes(part)

    assert monai_run(bundle, "inference", dataset_dir="2024", output_dir="monai").returncode == 3
    assert main([name, "2024", "--output", "command"]) == 3
    results = getattr(eyebundles, name)("2024", "python")
    rows = read_table(study / "monai/results.csv")
    assert rows == read_table(study / "command/results.csv") == read_table(study / "python/results.csv")
    assert [row["status"] for row in rows] == ["failed", "failed", "ok", "failed"]
    for row, result in zip(rows, results, strict=True):
        assert (study / "python" / row["source"]).resolve() == result.source
        if row["status"] == "failed":
            assert row["message"].startswith("cannot be read")
            assert row[measure] == row["mask"] == ""
        else:
            assert float(row[measure]) == pytest.approx(getattr(result, measure), rel=1e-5)
            assert study / "python" / row["mask"] == result.mask
            assert result.mask.is_file()


def test_an_empty_folder_is_an_error_through_monai(study):
    Path("empty").mkdir()
    run = monai_run(GLAUCOMA, "inference", dataset_dir="empty", output_dir="out")
    assert run.returncode == 1
    assert "holds no file to analyse" in run.stderr
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["glaucoma", "missing"], "missing: no such file or folder"),
        (["glaucoma", ""], "a path is empty"),
        (["glaucoma", "eye.jpg", "--device", "abacus"], "'abacus' is not available"),
        (["glaucoma", "eye.jpg", "--weights", "eye.jpg"], "eye.jpg: not a file of weights"),
        (["glaucoma", "eye.jpg", "--weights", str(bundle_root(DRUSEN) / "models/model.pt")], "not weights of this"),
        (["drusen", "scan.nii.gz", "--spacing", "1", "1", "1"], "does not fit an OCT scan"),
    ],
)
def test_a_run_that_cannot_start_says_why_and_writes_nothing(study, capsys, arguments, message):
    assert main([*arguments, "--output", "out"]) == 2
    assert message in capsys.readouterr().err
    assert not Path("out").exists()


def test_names_are_only_names_and_never_collide(study):
    names = ["$1+1/a.jpg", "$1+1/a.jpeg", "@device/a.jpg", "%x/眼 底.v2.jpg", "=cmd.jpg", f"{'n' * 250}.jpg"]
    for name in names:
        Path(name).parent.mkdir(exist_ok=True)
        shutil.copy("eye.jpg", name)
    assert main(["glaucoma", "$1+1", "@device", "%x", *names[4:], "--output", "."]) == 0
    rows = read_table(study / "results.csv")
    assert {Path(row["source"]) for row in rows} == set(map(Path, names))
    assert len({Path(row["mask"]) for row in rows if Path(row["mask"]).is_file()}) == len(names)
    assert not any(cell.startswith(("=", "@", "+")) for row in rows for cell in row.values())


def test_a_users_own_mask_folder_is_not_taken_over(study):
    Path("mask").mkdir()
    Path("mask/mine.png").touch()
    with pytest.raises(eyebundles.InputError, match="did not write"):
        eyebundles.glaucoma("eye.jpg", ".")


def test_overlays_are_optional(study):
    (result,) = eyebundles.glaucoma("eye.jpg", "out", overlays=False)
    assert (result.status, result.overlay) == ("ok", None)


def test_the_demo_runs_both_bundles_and_draws_overlays(study, capsys):
    assert main(["demo"]) == 0
    assert "Synthetic OCT phantom" in capsys.readouterr().out
    for name in ("glaucoma", "drusen"):
        (row,) = read_table(study / "eyebundles-demo" / name / "results.csv")
        assert row["status"] == "ok"
        assert Image.open(study / "eyebundles-demo" / name / row["overlay"]).width > 700


def test_the_command_line_starts_without_torch():
    check = "import sys, eyebundles.cli; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0
