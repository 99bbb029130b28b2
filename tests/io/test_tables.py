import csv
import datetime
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from eyebundles.core.errors import InputError
from eyebundles.io.cells import csv_line
from eyebundles.io.inputs import Inputs
from eyebundles.io.lists import listed_path, table_rows
from eyebundles.io.tables import read_text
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
        "Study 3, by site, eye, and visit\n\nimage;patient;age;visit;glaucoma\na/é.jpg;007;61,5;2024-03-01;1",
        "Scan,,,,\nFile:,export.xlsx,,,\nimage,patient,age,visit,glaucoma\na/é.jpg,007,61.5,2024-03-01,1",
        "image,patient,age,visit,glaucoma\nImage,Patient,Age,Visit,Glaucoma\na/é.jpg,007,61.5,2024-03-01,1",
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
        ("image\na.jpg".encode("utf-16-le"), "is not UTF-8, UTF-16 or Windows-1252"),
        (b"image\n\x81.jpg", "is not UTF-8, UTF-16 or Windows-1252"),
        (b"image,side\na.jpg,R\nside,image\nL,b.jpg", "line 3 is a second header"),
        (b"image,age\na.jpg,61,5", "line 2: has more cells"),
        (b'image,note\na.jpg,"open\nb.jpg,x\n', "quotation mark is unmatched"),
        (b"image,Side,side\na.jpg,R,L", "more than one column named side"),
        (b"a.jpg,007", "a row must name the columns"),
        (b"", "a row must name the columns"),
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


NAMES = [
    "Müller",
    "é",
    "µm",
    "Zoë O\u2019Brien",
    "Søren Åberg",
    "Muñoz",
    "ÖZ",
    "Groß",
    "5 ± 1 °C",
    "€",
    "Šimić",
    "李",
    "Иванов",
]
BEYOND_WESTERN = ("Šimić", "李", "Иванов")


@given(
    st.lists(st.sampled_from(NAMES), min_size=1, max_size=4),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(",;\t"),
    st.sampled_from(["", "Übersicht\r\n", '"Study, 2024"\r\n\r\n']),
)
def test_a_short_list_keeps_its_names_in_every_encoding(tmp_path_factory, names, encoding, delimiter, title):
    names = [name if encoding != "cp1252" or name not in BEYOND_WESTERN else "x" for name in names]
    lines = [("image", "patient"), *((f"{name}.jpg", name) for name in names)]
    path = tmp_path_factory.getbasetemp() / "names.txt"
    path.write_bytes((title + "\r\n".join(map(delimiter.join, lines))).encode(encoding))
    assert rows(path) == [{"image": f"{name}.jpg", "patient": name} for name in names]


@given(st.text(st.characters(codec="utf-8", exclude_categories=["Cc"])), st.sampled_from(["utf-8", "utf-16"]))
def test_unicode_is_never_taken_for_something_else(tmp_path_factory, text, encoding):
    path = tmp_path_factory.getbasetemp() / "any.txt"
    path.write_bytes(f"«{text}".encode(encoding))
    assert read_text(path) == (f"«{text}", [])


def test_another_code_page_is_not_garbled_in_silence(tmp_path, caplog):
    (tmp_path / "a.csv").write_bytes("image,patient\na.jpg,Dvořák".encode("cp1250"))
    rows(tmp_path / "a.csv")
    assert "read as Windows-1252, with the characters á ø;" in caplog.text


def test_a_text_file_is_a_list_only_where_it_is_named(tmp_path):
    (tmp_path / "a.png").touch()
    (tmp_path / "eyes.txt").write_text("Image\tEye\r\na.png\tOS\r\n", encoding="utf-16")
    assert [case.get("side") for case in Inputs(tmp_path / "eyes.txt", [".png"]).cases] == ["left"]
    assert [case.get("side") for case in Inputs(tmp_path, [".png"]).cases] == [None]


def test_data_that_look_like_headings_stay_data(tmp_path):
    (tmp_path / "a.csv").write_text("image,kind,drawn\na.jpg,scan,mask\nb.jpg,image,disc")
    assert [row["kind"] for row in rows(tmp_path / "a.csv")] == ["scan", "image"]


def test_what_has_no_heading_or_stands_above_the_header_is_mentioned(tmp_path, caplog):
    (tmp_path / "a.csv").write_text("Study\nimage,,age,\na.jpg,x,61,5")
    assert rows(tmp_path / "a.csv") == [{"image": "a.jpg", "age": "61"}]
    assert "header is in line 2" in caplog.text
    assert "without a heading are left out: number 2, 4" in caplog.text


@pytest.mark.parametrize("around", ["{}", '"{}"', "'{}'", "\u202a{}"])
@pytest.mark.parametrize("typed", ["NFC", "NFD"])
def test_a_copied_path_finds_its_file_however_its_accents_are_encoded(tmp_path, around, typed):
    file = tmp_path / unicodedata.normalize("NFC", "Zoë") / unicodedata.normalize("NFD", "é.jpg")
    file.parent.mkdir()
    file.touch()
    cell = around.format(unicodedata.normalize(typed, "Zoë\\é.jpg"))
    assert listed_path({"image": cell}, "image", tmp_path / "a.csv").samefile(file)
