import errno
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from filelock import FileLock
from PIL import Image

import eyebundles
from eyebundles.cli import main
from eyebundles.core.bundle import GLAUCOMA, bundle_root, run_configs
from eyebundles.core.digests import file_digest
from eyebundles.study import code
from helpers import drawn_eye, read_table

WEIGHTS = bundle_root(GLAUCOMA) / "models/model.pt"


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    drawn_eye()[0].save("in/0.jpg", quality=95)
    for number in range(1, 6):
        shutil.copy("in/0.jpg", f"in/{number}.jpg")
    Path("in/6.jpg").write_text("no photograph")


def run(paths="in", output="in/out", **options):
    return eyebundles.glaucoma(paths, output, progress=False, **options)


def written(results):
    return {result.source.name: result.mask.stat().st_mtime_ns for result in results if result.mask}


def earlier(folder="in/out"):
    return sorted(path.name for path in Path(folder).glob("*-earlier-*"))


def test_the_same_command_recomputes_only_what_changed():
    first = run()
    before, table = written(first), Path("in/out/results.csv").read_bytes()
    assert (run(), written(first), earlier()) == (first, before, [])
    assert Path("in/out/results.csv").read_bytes() == table

    times = Path("in/1.jpg").stat()
    drawn_eye(0.8)[0].save("in/1.jpg")
    os.utime("in/1.jpg", ns=(times.st_atime_ns, times.st_mtime_ns))
    first[2].overlay.unlink()
    second = run()
    assert [name for name, time in written(second).items() if time != before[name]] == ["1.jpg", "2.jpg"]
    assert second[1].vertical_cdr > first[1].vertical_cdr + 0.1
    assert (first[1].mask.exists(), second[2].overlay.exists()) == (True, True)
    assert Path("in/out/results-earlier-1.csv").read_bytes() == table
    assert earlier() == ["report-earlier-1.html", "results-earlier-1.csv", "run-earlier-1.json"]


def test_other_weights_and_any_deep_setting_recompute_and_are_recorded():
    (first,) = run("in/0.jpg")
    torch.save(torch.load(WEIGHTS, weights_only=True), "other.pt")
    (second,) = run("in/0.jpg", weights="other.pt")
    settings = {"dataset_dir": Path("in/0.jpg"), "output_dir": Path("in/out"), "inferer#mirror": False}
    (third,) = run_configs(GLAUCOMA, "inference", **settings).get_parsed_content("results").rows
    assert len({first.mask, second.mask, third["mask"]}) == 3
    record = json.loads(Path("in/out/run.json").read_text())
    assert (record["weights_sha256"], record["settings"]["inferer"]["mirror"]) == (file_digest(WEIGHTS), False)
    assert torch.__version__.startswith(record["versions"]["torch"])


def test_after_a_kill_that_cut_both_files_short_the_same_command_gives_the_whole_table():
    run(output="in/whole")
    program = (
        "import os, eyebundles, eyebundles.study.results as results\n"
        "append = results.append_entry\n"
        "results.append_entry = lambda f, e: os.kill(os.getpid(), 9) if e['stem'][0] == '4' else append(f, e)\n"
        "eyebundles.glaucoma('in', 'in/out')"
    )
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == -signal.SIGKILL
    kept = {
        row["mask"]: Path("in/out", row["mask"]).stat().st_mtime_ns for row in read_table(Path("in/out/results.csv"))
    }
    assert len(kept) == 4
    os.truncate("in/out/results.csv", Path("in/out/results.csv").stat().st_size - 30)
    with Path("in/out/eyebundles-journal/journal.jsonl").open("a") as journal:
        journal.write('\n{"key": "cut sh')
    run()
    assert Path("in/out/results.csv").read_bytes() == Path("in/whole/results.csv").read_bytes()
    assert {name: Path("in/out", name).stat().st_mtime_ns for name in kept} == kept
    assert earlier() == []


def test_a_full_disk_stops_the_run_and_fails_no_row(monkeypatch, capsys):
    save = Image.Image.save
    for number in range(8):  # a batch that comes first
        shutil.copy("in/0.jpg", f"in/0-{number}.jpg")

    def save_until_full(image, path, **options):
        if path.name.startswith("5"):
            raise OSError(errno.ENOSPC, "No space left on device")
        save(image, path, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Image.Image, "save", save_until_full)
        assert main(["glaucoma", "in", "-o", "out"]) == 2
    assert "No space left" in capsys.readouterr().err
    assert [row["status"] for row in read_table(Path("out/results.csv"))] == ["ok"] * 8
    assert [result.status for result in run(output="out")] == ["ok"] * 14 + ["failed"]


def test_a_second_run_cannot_enter_a_folder_in_use():
    run("in/0.jpg")
    table = Path("in/out/results.csv").read_bytes()
    with FileLock("in/out/.eyebundles/lock"), pytest.raises(eyebundles.InputError, match="another run"):
        run()
    assert Path("in/out/results.csv").read_bytes() == table


def test_what_users_wrote_in_the_output_folder_is_kept():
    Path("out").mkdir()
    Path("out/report.html").write_text("mine")
    (first,) = run("in/0.jpg", "out")
    with Path("out/results.csv").open("a") as table:
        table.write("my remark")
    Image.new("L", (3, 3)).save(first.mask)
    first.overlay.unlink()
    run("in/0.jpg", "out")[0].overlay.unlink()
    (second,) = run("in/0.jpg", "out")
    assert Path("out/report-earlier-1.html").read_text() == "mine"
    assert Path("out/results-earlier-2.csv").read_text().endswith("my remark")
    assert (Image.open(first.mask).size, Image.open(second.mask).size) == ((3, 3), (800, 600))


def test_own_columns_follow_the_list_without_recomputing():
    Path("a.csv").write_text("Image;Patient;Visit;Status;=Sphere\nin\\0.jpg;007;01;=1+1;-2,5\nin/9.jpg;8;02;;\n")
    first, missing = run("a.csv")
    (row, _) = read_table(Path("in/out/results.csv"))
    assert list(row.items())[-3:] == [("Visit", "01"), ("list_Status", "'=1+1"), ("'=Sphere", "-2.5")]
    assert (missing.message, missing.own_columns["Visit"]) == ("a.csv, line 3: no such file", "02")
    before = written([first])
    Path("a.csv").write_text("image,patient,Visit\nin/0.jpg,008,03")
    (second,) = run("a.csv")
    assert (second.patient, second.own_columns, written([second])) == ("008", {"Visit": "03"}, before)


def test_a_result_does_not_depend_on_its_neighbours():
    drawn_eye(0.7, seed=3)[0].save("in/1.jpg")
    (alone,), among = run("in/1.jpg", "alone"), run()[1]
    assert alone.mask.read_bytes() == among.mask.read_bytes()
    assert alone.glaucoma_probability == pytest.approx(among.glaucoma_probability, abs=1e-4)


def test_copied_touched_and_moved_inputs_keep_their_results():
    before = written(run("in", "out"))
    Path("in/0.jpg").touch()
    assert written(run("in", "out")) == before
    shutil.copytree("in", "moved")
    shutil.rmtree("in")
    moved = run("moved", "out", overlays=False)
    assert (written(moved), moved[0].source.parent.name, moved[0].overlay) == (before, "moved", None)


def test_equal_inputs_of_one_name_have_files_of_their_own():
    run("in", "out")
    shutil.copytree("in", "twin")
    masks = [result.mask for result in run(["twin", "in"], "out") if result.mask]
    assert len(set(masks)) == 12


def test_a_run_records_its_precision_and_mixes_no_two(monkeypatch, caplog):
    caplog.set_level("INFO", "eyebundles")
    monkeypatch.setattr("eyebundles.core.runtime.has_native_bfloat16", lambda _: False)
    (first,) = run("in/0.jpg", device="cpu")
    record = json.loads(Path("in/out/run.json").read_text())
    assert (record["precision"], record["device"], "auto" in str(record)) == ("float32", "cpu", False)
    assert written(run("in/0.jpg", device="cpu", precision="float32")) == written([first])
    monkeypatch.setattr("eyebundles.core.runtime.has_native_bfloat16", lambda _: True)
    assert run("in/0.jpg", device="cpu")[0].mask != first.mask
    assert "Computing 1 again, as the precision was float32 and is bfloat16" in caplog.messages


@pytest.mark.parametrize(
    ("module", "old", "new", "recomputes"),
    [
        ("fundus/measures/review.py", "MIN_DISC_PX = 45", "# A remark.\nMIN_DISC_PX = (45)  # another", False),
        ("fundus/measures/review.py", "Deciding whether", "Whether", False),
        ("io/workbooks.py", "hidden", "concealed", False),
        ("cli.py", "Retinal image", "Eye image", False),
        ("oct/measures/review.py", "MAX_FLUID_PX = 60", "MAX_FLUID_PX = 61", False),
        ("fundus/measures/review.py", "MIN_DISC_PX = 45", "MIN_DISC_PX = 46", True),
        ("fundus/measures/side.py", "MIN_SIDE_LOGIT = 2.5", "MIN_SIDE_LOGIT = 2.6", True),
    ],
)
def test_only_code_that_shapes_a_result_recomputes_it(monkeypatch, caplog, module, old, new, recomputes):
    caplog.set_level("INFO", "eyebundles")
    (first,) = run("in/0.jpg")
    package = shutil.copytree(code.PACKAGE, Path("edited", code.PACKAGE.name))
    text = (package / module).read_text()
    assert old in text
    (package / module).write_text(text.replace(old, new))
    monkeypatch.setattr(code, "PACKAGE", package)
    monkeypatch.setattr(code, "_read", code._read.__wrapped__)
    assert (run("in/0.jpg")[0].mask != first.mask) == recomputes
    assert ("Computing 1 again, as the code changed" in caplog.messages) == recomputes


def test_an_edited_record_or_report_is_kept():
    for number, name in enumerate(["run.json", "report.html"], start=1):
        run("in/0.jpg", "out")
        with Path("out", name).open("a") as stream:
            stream.write("my remark")
        run("in/0.jpg", "out")
        assert Path("out", name.replace(".", f"-earlier-{number}.")).read_text().endswith("my remark")
