import csv
import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from eyebundles.cells import csv_line
from eyebundles.errors import InputError
from eyebundles.lists import listed_path, table_rows
from eyebundles.training.lists import read_lists

CLEAN = [{"image": "a/é.jpg", "patient": "007", "age": "61.5", "visit": "2024-03-01", "glaucoma": "1"}]


def rows(path):
    return [row for _, row in table_rows(path)]


@pytest.mark.parametrize(
    "text",
    [
        "image,patient,age,visit,glaucoma\na/é.jpg,007,61.5,2024-03-01,1",
        "\ufeffImage;PATIENT;Age;Visit;Glaucoma;;\r\n;;;;;;\r\na/é.jpg;007;61,5;2024-03-01;1;;\r\n\r\n",
        "sep=;\nimage;patient;age;visit;glaucoma\na/é.jpg;007;61,5;2024-03-01;1",
        "\n\nimage\tpatient\tage\tvisit\tglaucoma\ra/é.jpg\t007\t61.5\t2024-03-01\t1",
        ' image , patient,age,visit,glaucoma\n "a/é.jpg", 007 ,61.5,2024-03-01,1',
    ],
)
def test_a_list_as_people_save_it_reads_like_a_clean_one(tmp_path, text):
    (tmp_path / "a.csv").write_bytes(text.encode())
    assert rows(tmp_path / "a.csv") == CLEAN


def test_a_workbook_reads_as_it_is_shown_and_serves_for_training(tmp_path):
    book = Workbook()
    for row in (
        [],
        ["Image", "Patient", "Age", "Visit", "Glaucoma"],
        [],
        ["a/é.jpg", 7, 61.5, datetime.date(2024, 3, 1), 1.0],
    ):
        book.active.append(row)
    book.active["B4"].number_format = "000"
    book.save(tmp_path / "a.XLSX")
    assert rows(tmp_path / "a.XLSX") == CLEAN
    (tmp_path / "a").mkdir()
    (tmp_path / "a/é.jpg").touch()
    (case,) = read_lists(tmp_path, "a.XLSX", files=["mask"], flags=["glaucoma"])
    assert (case["patient"], case["glaucoma"]) == ("007", 1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("image\na.jpg\né.jpg".encode("cp1252"), "line 3 is not UTF-8"),
        ("image\na.jpg".encode("utf-16"), "line 1 is not UTF-8"),
        (b"image,age\na.jpg,61,5", "line 2: has more cells"),
        (b'image,note\na.jpg,"open\nb.jpg,x\n', "quotation mark is unmatched"),
        (b"image,Side,side\na.jpg,R,L", "more than one column named side"),
        (b"a.jpg,007", "first row must name the columns"),
        (b"", "first row must name the columns"),
    ],
)
def test_an_ambiguous_list_names_its_row_and_cause(tmp_path, content, message):
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        rows(tmp_path / "a.csv")


def test_a_header_in_words(tmp_path):
    (tmp_path / "a.csv").write_text("Scan,Patient ID,Bscan spacing (µm)\na.nii,007,30", encoding="utf-8")
    assert rows(tmp_path / "a.csv") == [{"image": "a.nii", "patient": "007", "bscan_spacing_um": "30"}]


def test_windows_paths(tmp_path):
    assert listed_path({"image": r".\eyes\a.jpg"}, "image", tmp_path / "a.csv") == tmp_path / "eyes/a.jpg"
    with pytest.raises(InputError, match="Windows drive"):
        listed_path({"image": r"C:\eyes\a.jpg"}, "image", tmp_path / "a.csv")


@given(st.text('=+-@1.a,"\t(', min_size=1))
def test_a_cell_is_a_plain_number_or_no_formula(tmp_path_factory, text):
    (written,) = next(csv.reader([csv_line([text], tmp_path_factory.getbasetemp())]))
    assert written.removeprefix("'") == text
    if written[0] in "=+-@\t":
        assert written[1:].replace(".", "", 1).isdigit()
