import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from eyebundles.core.errors import InputError
from eyebundles.io.lists import listed_side, typed_rows

SECRET = "Erika Mustermann"


def sheet_of(*rows):
    sheet = Workbook().active
    for row in rows:
        sheet.append(row)
    return sheet


def read(sheet, folder, edits=None):
    """The rows and typed cells. `edits` write what other programs do and openpyxl does not."""
    sheet.parent.save(path := folder / "a.xlsx")
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    for old, new in (edits or {}).items():
        assert any(old in part for part in parts.values())
        parts = {name: part.replace(old, new) for name, part in parts.items()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, part)
    entries = list(typed_rows(path))
    return [row for _, row, _ in entries], [typed for _, _, typed in entries]


@given(st.integers(2, 5), st.integers(0, 3), st.sampled_from(['hidden="1"', 'hidden="true"', 'width="0"']))
def test_no_hidden_range_reaches_a_caller(tmp_path_factory, first, more, how):
    own = {f"c{number}": SECRET if first <= number <= first + more else "x" for number in range(2, 8)}
    hide = {"<sheetData>": f'<cols><col min="{first}" max="{first + more}" {how}/></cols><sheetData>'}
    rows, typed = read(sheet_of(["image", *own], ["a.jpg", *own.values()]), tmp_path_factory.getbasetemp(), hide)
    assert rows == typed == [{"image": "a.jpg"} | {name: cell for name, cell in own.items() if cell != SECRET}]


def test_hidden_columns_are_named_once_and_those_that_we_read_are_used(tmp_path, caplog):
    sheet = sheet_of(["image", "Name", "Eye", "Depth spacing (mm)", "visit"], *[["a.jpg", SECRET, "OD", 0.002, 1]] * 2)
    sheet.column_dimensions.group("B", "D", hidden=True)
    rows, typed = read(sheet, tmp_path)
    assert rows[0] == {"image": "a.jpg", "side": "OD", "depth_spacing_um": "2", "visit": "1"}
    assert typed[0] == {"image": "a.jpg", "visit": "1"}
    (message,) = caplog.messages
    assert "left out of the results: 'Name', 'Eye', 'Depth spacing (mm)'" in message
    assert "still uses 'Eye', 'Depth spacing (mm)'" in message
    assert SECRET not in message


def test_a_hidden_patient_keeps_the_eyes_together_under_another_name(tmp_path, caplog):
    sheet = sheet_of(["image", "Patient"], ["a.jpg", SECRET], ["b.jpg", "Max"], ["c.jpg", SECRET])
    sheet.column_dimensions["B"].hidden = True
    rows, typed = read(sheet, tmp_path)
    assert [row["patient"] for row in rows] == [f"{tmp_path.name}/a.xlsx:{line}" for line in (2, 3, 2)]
    sheet["C1"], sheet["C2"] = "Patient ID", "007"
    with_id = read(sheet, tmp_path)
    assert with_id[0][0]["patient"] == "007"
    assert SECRET not in f"{rows}{typed}{with_id}{caplog.text}"


@pytest.mark.parametrize(
    ("hidden", "visible", "name"),
    [("File name", "Photo", "image"), ("image", "Path", "image"), ("Corrected mask", "Mask file", "mask")],
)
def test_a_visible_file_goes_before_a_hidden_one(tmp_path, caplog, hidden, visible, name):
    sheet = sheet_of(
        [hidden, visible, "photograph"], [f"{SECRET}.png", "007.png", "007.png"], [f"{SECRET}.png", "", "x"]
    )
    sheet.column_dimensions["A"].hidden = True
    rows, typed = read(sheet, tmp_path)
    assert rows[0][name] == "007.png"
    assert SECRET not in f"{rows}{typed}{caplog.text}"


def test_a_refusal_quotes_no_hidden_cell(tmp_path):
    sheet = sheet_of(["a.jpg", SECRET])
    sheet.column_dimensions["B"].hidden = True
    with pytest.raises(InputError, match=r"the first holds \['a.jpg'\]"):
        read(sheet, tmp_path)


def test_hidden_rows_are_read_and_mentioned(tmp_path, caplog):
    sheet = sheet_of(["image"], ["a.jpg"], ["b.jpg"])
    sheet.row_dimensions[3].hidden = True
    assert len(read(sheet, tmp_path)[0]) == 2
    assert "hidden or filtered rows are read like the others (1, from line 3)" in caplog.text


def test_the_first_visible_sheet_with_a_header_is_read_and_the_others_are_named(tmp_path, caplog):
    key = sheet_of(["image", "name"], ["a.jpg", SECRET])
    for title, rows in {"Notes": [["Read me"]], "Eyes": [["image"], ["b.jpg"]], "Empty": []}.items():
        sheet = key.parent.create_sheet(title)
        for row in rows:
            sheet.append(row)
    key.sheet_state = "hidden"
    assert read(key, tmp_path)[0] == [{"image": "b.jpg"}]
    assert caplog.messages[0].endswith("only the sheet Eyes is read, and not Sheet (hidden), Notes")
    key.parent["Eyes"].sheet_state = "veryHidden"
    with pytest.raises(InputError, match="hidden sheet"):
        read(key, tmp_path)


@pytest.mark.parametrize("edits", [{}, {"<v />": "<v>0</v>"}])
def test_a_formula_that_was_never_calculated_is_neither_empty_nor_zero(tmp_path, caplog, edits):
    (row,), _ = read(sheet_of(["image", "side"], ["a.jpg", "=C2"]), tmp_path, edits)
    assert "formulas without a stored value, from line 2" in caplog.text
    with pytest.raises(InputError, match="UNCALCULATED"):
        listed_side(row)


@pytest.mark.parametrize(
    ("edits", "value"), [({"<v />": "<v>0</v>", ' fullCalcOnLoad="1"': ""}, "0"), ({'r="B2"': 'r="B2" t="str"'}, "")]
)
def test_a_formula_may_give_zero_or_nothing(tmp_path, caplog, edits, value):
    assert read(sheet_of(["image", "n"], ["a.jpg", "=C2"]), tmp_path, edits)[1] == [{"image": "a.jpg", "n": value}]
    assert not caplog.text


def test_a_merged_cell_holds_for_its_rows_however_many(tmp_path, caplog):
    sheet = sheet_of(["Study"], ["image", "patient"], ["a", 1], ["b"], ["c"], ["d", 2], ["e", None, "a note"])
    areas = "".join(f'<mergeCell ref="{area}"/>' for area in ("A1:XFD1", "B3:B4", "B6:B1048576"))
    rows, _ = read(sheet, tmp_path, {"</sheetData>": f"</sheetData><mergeCells>{areas}</mergeCells>"})
    assert [row.get("patient") for row in rows] == ["1", "1", None, "2", "2"]
    assert "without a heading are left out: number 3" in caplog.text
