import pytest

from eyebundles.core.errors import InputError
from eyebundles.io.inputs import JOURNAL_FOLDER, OUTPUT_MARKER, Inputs
from eyebundles.study.journal import append_entry

SUFFIXES = [".png", ".nii.gz"]


def make(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def test_finds_each_input_once_in_natural_order(tmp_path):
    make(tmp_path, "b10.png", "B2.PNG", "deep/v.nii.gz", "x.dcm", "notes.txt", "._b10.png")
    make(tmp_path, "out/mask/m.png", f"out/mask/{OUTPUT_MARKER}")
    (tmp_path / "deep" / "loop").symlink_to(tmp_path)
    inputs = Inputs([tmp_path, tmp_path / "out", tmp_path / "deep" / ".." / "b10.png"], SUFFIXES)
    assert [case["source"].name for case in inputs.cases] == ["B2.PNG", "b10.png", "v.nii.gz", "x.dcm"]
    assert ["failure" in case for case in inputs.cases] == [False, False, False, True]
    assert inputs.skipped == 1


def test_each_folder_is_one_stack(tmp_path):
    make(tmp_path, "od/s10.png", "od/s9.png", "os/s1.png", "os/v.nii.gz")
    right, left, volume = Inputs(tmp_path, SUFFIXES, stack=True).cases
    assert [path.name for path in right["image"]] == ["s9.png", "s10.png"]
    assert [case["source"].name for case in (right, left, volume)] == ["od", "os", "v.nii.gz"]


@pytest.mark.parametrize(("name", "message"), [("missing", "no such file"), (".", "holds no file to analyse")])
def test_a_missing_or_empty_folder_is_an_error(tmp_path, name, message):
    make(tmp_path, "notes.txt")
    with pytest.raises(InputError, match=message):
        Inputs(tmp_path / name, SUFFIXES)


def test_an_empty_folder_is_an_error_beside_a_full_one(tmp_path):
    make(tmp_path, "full/a.png", "empty/notes.txt")
    with pytest.raises(InputError, match="empty: holds no file to analyse"):
        Inputs([tmp_path / "full", tmp_path / "empty"], SUFFIXES)


def test_earlier_outputs_alone_are_an_error(tmp_path):
    make(tmp_path, "mask/m.png", f"mask/{OUTPUT_MARKER}")
    with pytest.raises(InputError, match="only the outputs of an earlier run"):
        Inputs(tmp_path, SUFFIXES)


@pytest.mark.parametrize("known_by", ["journal", "table"])
def test_outputs_are_known_without_hidden_files_and_inputs_among_them_stay(tmp_path, known_by):
    own = ["a.png", "other/mask/b.png", "photo/c.png", "source/d.png"]
    make(out := tmp_path / "out", *own, "mask/m.png", "overlay/m.png", f"{JOURNAL_FOLDER}/origin")
    if known_by == "journal":
        append_entry(out, {"row": {name: out / name / "m.png" for name in ("source", "mask", "overlay")}})
    else:
        header, row = "source,mask,overlay,model_version,photo", "source/d.png,mask/m.png,overlay/m.png,1,photo/c.png"
        (out / "results.csv").write_text(f"{header}\n{row}\ncut short")
    for paths in (tmp_path, out, sorted(path for path in out.iterdir() if path.suffix != ".csv")):
        assert [case["source"] for case in Inputs(paths, SUFFIXES).cases] == [out / name for name in own]
    with pytest.raises(InputError, match="only the outputs of an earlier run"):
        Inputs(out / "mask", SUFFIXES)


def test_a_list_adds_patients_and_sides_and_a_bad_row_fails_alone(tmp_path):
    make(tmp_path, "a.png", "b.png", "c.png", "d.png")
    (tmp_path / "eyes.csv").write_text("Image,Patient,Side\na.png,007,OD\nb.png,7,both\nc.png,,L\nc.png,,R\n")
    a, b, c, d = Inputs([tmp_path, tmp_path / "eyes.csv"], SUFFIXES).cases
    assert (a["patient"], a["side"], "failure" in a, "side" in d) == ("007", "right", False, False)
    assert "side is 'both'" in b["failure"].text
    assert "listed twice" in c["failure"].text
