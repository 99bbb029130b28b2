import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from eyebundles.core.bundle import DRUSEN, run_configs
from eyebundles.core.errors import InputError
from eyebundles.training.lists import read_lists, sampling_weights, split_by_patient


def read(folder, text):
    (folder / "eyes").mkdir(exist_ok=True)
    for name in ("a.jpg", "a.png", "b.jpg"):
        (folder / "eyes" / name).touch()
    (folder / "index.csv").write_bytes(text.encode())
    return read_lists(folder, ["index.csv"], files=["mask"], flags=["glaucoma"])


def test_a_list_saved_by_a_spreadsheet_reads_like_a_clean_one(tmp_path):
    clean = read(tmp_path, "image,mask,glaucoma,patient\neyes/a.jpg,eyes/a.png,1,007\neyes/b.jpg,,0,7\n")
    saved = "\ufeffImage, Mask,GLAUCOMA,Patient\r\neyes\\a.jpg,eyes\\a.png,Yes,007\r\n,,,\r\neyes\\b.jpg,, no,7\r\n"
    assert read(tmp_path, saved) == clean
    assert [(case["patient"], case["glaucoma"], "mask" in case) for case in clean] == [
        ("007", 1, True),
        ("7", 0, False),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,grade\neyes/a.jpg,1", "any of mask, glaucoma"),
        ("image,glaucoma\neyes/a.jpg,suspect", "line 2: glaucoma is 'suspect'"),
        ("image,glaucoma\neyes/a.jpg,1\neyes/c.jpg,1", "line 3: image eyes/c.jpg does not exist"),
        ("image,glaucoma\neyes/a.jpg,0,5", "more cells"),
        ("image,glaucoma\n", "no rows"),
    ],
)
def test_a_bad_list_names_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_a_decathlon_list_keeps_its_validation_patients_and_its_test_part_out_of_training(tmp_path):
    (from_csv,) = read(tmp_path, "image,mask,diagnosis,patient\neyes/a.jpg,eyes/a.png,Glaucoma,7")
    item = {"image": "./eyes/a.jpg", "label": "./eyes/a.png", "glaucoma": True, "patient": 7}
    fellow = {"image": "eyes/b.jpg", "label": None, "diagnosis": 0, "patient": "8"}
    content = {"training": [item, fellow], "validation": [fellow], "test": ["eyes/a.png"]}
    (tmp_path / "dataset.json").write_text(json.dumps(content))
    split = split_by_patient(read_lists(tmp_path, "dataset.json", files=["mask"], flags=["glaucoma"]), 0)
    (trained,) = split["training"]
    assert [trained[name] for name in ("image", "mask", "glaucoma", "patient")] == [
        from_csv[name] for name in ("image", "mask", "glaucoma", "patient")
    ]
    assert [case["glaucoma"] for case in split["validation"]] == [0, 0]
    with pytest.raises(InputError, match="has no label"):
        read_lists(tmp_path, "dataset.json", files=["mask"], sections="test")


@given(st.lists(st.sampled_from("abcdefghij"), min_size=1), st.floats(0, 0.99))
def test_a_split_keeps_every_case_and_no_patient_on_both_sides(patients, share):
    split = split_by_patient([{"patient": patient, "image": Path(patient)} for patient in patients], share)
    training, validation = ([case["patient"] for case in split[part]] for part in ("training", "validation"))
    assert training
    assert sorted(training + validation) == sorted(patients)
    assert not set(training) & set(validation)


@pytest.mark.parametrize("tested", ["./eyes/a.jpg", {"image": "eyes/b.jpg", "Patient_ID": 7}])
def test_an_image_or_patient_under_test_is_never_trained_on(tmp_path, tested):
    read(tmp_path, "image,glaucoma\neyes/a.jpg,1")
    content = {"training": [{"image": "eyes/a.jpg", "label": 1, "patient": "7"}], "test": [tested]}
    (tmp_path / "dataset.json").write_text(json.dumps(content))
    with pytest.raises(InputError, match="training item 1: this image or patient is under test too"):
        read_lists(tmp_path, ["dataset.json"], files=["mask"], flags=["glaucoma"])


def test_one_file_typed_two_ways_stays_on_one_side(tmp_path):
    cases = read(tmp_path, "image,glaucoma\neyes/a.jpg,1\n./eyes/a.jpg,1\neyes/b.jpg,0\neyes/../eyes/b.jpg,0")
    assert [len({case["glaucoma"] for case in part}) for part in split_by_patient(cases, 0.25).values()] == [1, 1]


def test_another_diagnosis_does_not_fill_in_for_glaucoma(tmp_path):
    cases = read(tmp_path, "image,glaucoma,diagnosis\neyes/a.jpg,0,DR\neyes/b.jpg,,1")
    assert [case.get("glaucoma") for case in cases] == [0, None]


def test_every_list_is_drawn_at_one_prevalence():
    cases = [{"list": "x", "ill": answer} for answer in (1, 0, 0, 0)] + [{"list": "y"}] * 2
    assert sampling_weights(cases, {"x": 0.6, "y": 0.4}, "ill", 0.5) == pytest.approx([0.3, 0.1, 0.1, 0.1, 0.2, 0.2])


def test_a_split_that_leaves_nobody_to_train_on_says_why(tmp_path):
    with pytest.raises(InputError, match="shares an image"):
        split_by_patient([{"patient": name, "image": tmp_path / "a.png"} for name in "ab"], 0.5)


def test_a_training_list_gives_each_scan_its_spacing(tmp_path, phantom_list):
    row = f"{phantom_list / '0.nii'};{phantom_list / '0.npz'};2,5"
    (tmp_path / "index.csv").write_text(f"image;surfaces;depth_spacing_um\n{row}")
    parser = run_configs(DRUSEN, "train", dataset_dir=tmp_path, run=[])
    case = parser.get_parsed_content("load_scan")(*parser.get_parsed_content("cases"))
    assert list(vars(case["input"].layout.spacing).values()) == pytest.approx([11.5, 2.5, 500])


def test_a_label_in_any_number_format(tmp_path):
    cases = read(tmp_path, "image;glaucoma\neyes/a.jpg;1,00\neyes/b.jpg;0E+00")
    assert [case["glaucoma"] for case in cases] == [1, 0]


@pytest.mark.parametrize("column", ["label", "diagnosis"])
def test_a_second_label_column_is_named_where_it_differs(tmp_path, caplog, column):
    read(tmp_path, f"image,glaucoma,{column}\neyes/a.jpg,1,yes")
    assert not caplog.text
    read(tmp_path, f"image,glaucoma,{column}\neyes/a.jpg,1,yes\neyes/b.jpg,1,normal")
    assert f"'{column}' is not read beside other labels, and differs from them in line 3" in caplog.text


def test_a_decathlon_list_is_understood_like_a_table_and_names_what_is_not_read(tmp_path, caplog):
    read(tmp_path, "image,glaucoma\neyes/a.jpg,1")
    item = '{"File name": "eyes/a.jpg", "label": 0, "label": 1, "Laterality": "OS", "Pateint": "é"}'
    (tmp_path / "a.json").write_text(f'{{"Training": [{item}], "val": [{item}]}}', encoding="utf-16")
    (case,) = read_lists(tmp_path, "a.json", files=["mask"], flags=["glaucoma"], sided=True)
    assert (case["image"].name, case["glaucoma"], case["side"]) == ("a.jpg", 1, "left")
    assert [caplog.text.count(words) for words in ("not read: val", "'label' is given twice", "'pateint'")] == [1, 1, 1]
