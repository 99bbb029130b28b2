import pytest
from hypothesis import given
from hypothesis import strategies as st

from eyebundles.core.errors import InputError
from eyebundles.io.headings import SPELLINGS, meaning
from eyebundles.io.lists import listed_side, typed_rows
from eyebundles.oct.measures.placement import listed_placement


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "a.csv").write_text(text, encoding="utf-8")
        return [row for _, row, _ in typed_rows(tmp_path / "a.csv")]

    return read


@pytest.mark.parametrize(
    ("heading", "cell", "name", "value"),
    [
        ("Laterality", "R", "side", "R"),
        ("Eye (OD/OS)", "OS", "side", "OS"),
        ("B-scan spacing [mm]", "0,0305", "bscan_spacing_um", "30.5"),
        ("A\u2011scan\u00a0spacing (\u03bcm)", "11,5", "ascan_spacing_um", "11.5"),
        ('"Axial spacing\nin \u00b5m/px"', "3.87", "depth_spacing_um", "3.87"),
        ("Patient-ID", "007", "patient", "007"),
        ("Subject #", "007", "patient", "007"),
        ("Fovea A-scan [px]", "256", "fovea_ascan", "256"),
        ("First B-scan", "superior", "first_bscan", "superior"),
        ("Mask file", "m.png", "mask", "m.png"),
        ("Distance between B-scans (\u00b5m)", "120", "bscan_spacing_um", "120"),
        ("Slice distance [mm]", "0,12", "bscan_spacing_um", "120"),
        ("A-scan separation (um)", "11", "ascan_spacing_um", "11"),
        ("Corrected mask", "m.png", "mask", "m.png"),
        ("mask_corrected", "m.seg.nrrd", "mask", "m.seg.nrrd"),
        ("Edited surfaces", "s.npz", "surfaces", "s.npz"),
        ("disc_mask", "d.png", "disc", "d.png"),
        ("Optic cup segmentation", "c.png", "cup", "c.png"),
    ],
)
def test_a_heading_in_words_is_read_and_keeps_its_cells_as_typed(read, tmp_path, caplog, heading, cell, name, value):
    assert read(f"File name;{heading}\na.jpg;{cell}") == [{"image": "a.jpg", name: value}]
    assert not caplog.text
    ((_, _, typed),) = typed_rows(tmp_path / "a.csv")
    assert typed == {"File name": "a.jpg", heading.strip('"'): cell.replace(",", ".")}


@given(
    st.sampled_from(sorted(SPELLINGS)),
    st.sampled_from(["_", " ", "-", "\u00a0", ".", ""]),
    st.sampled_from([str.lower, str.upper, str.title]),
    st.sampled_from(["um", "(\u00b5m)", "[\u03bcm]", "microns"]),
)
def test_case_and_punctuation_do_not_change_a_meaning(name, gap, case, unit):
    assert meaning(case(name.replace("_um", f"_{unit}").replace("_", gap))).name == name


@pytest.mark.parametrize(
    ("heading", "cell", "advice"),
    [
        ("sdie", "R", "name it side"),
        ("Auge", "R", "name it side"),
        ("Eye", "1", "is not read as the side"),
        ("Pateint ID", "7", "name it patient"),
        ("spacing", "30", "name it ascan_spacing_um or depth_spacing_um or bscan_spacing_um"),
        ("Pixel size (mm)", "0.01", "name it ascan_spacing_um or"),
        ("B-scan spacing", "30", "name it bscan_spacing_um"),
        ("Depth spacing [nm]", "3870", "name it depth_spacing_um"),
        ("Fovea X", "3", "name it fovea_ascan or fovea_bscan"),
        ("Fovea A-scan (mm)", "3", "name it fovea_ascan"),
        ("B-scans", "49", "name it bscans"),
        ("Slice distance", "120", "name it bscan_spacing_um"),
        ("Distance between B-scans", "120", "name it bscan_spacing_um"),
        ("Slice thickness (mm)", "0.12", "name it bscan_spacing_um"),
        ("Scaling X", "11", "name it ascan_spacing_um or"),
        ("Resolution", "11", "name it ascan_spacing_um or"),
        ("um/px", "11", "name it ascan_spacing_um or"),
        ("Segmentation", "m.png", "name it mask or surfaces"),
        ("Ground truth", "m.png", "name it mask or surfaces"),
        ("Optic disc", "d.png", "name it disc"),
        ("Optic cup", "c.png", "name it cup"),
        ("Corrected mask", "yes", "is not read as the mask"),
    ],
)
def test_a_column_that_only_looks_like_ours_is_named_and_not_read(read, caplog, heading, cell, advice):
    (row,) = read(f"image,{heading}\na.jpg,{cell}")
    assert row.keys() & SPELLINGS.keys() == {"image"}
    (message,) = caplog.messages
    assert repr(heading) in message
    assert advice in message


def test_ordinary_columns_draw_no_remark(read, caplog):
    own = "site,size,age,sex,visit,grader,date,scanner,stage,finding,outlines,Image #,Cup area,foveal thickness,IOP,id"
    own += ",Optic disc,Optic cup,Segmentation,Disc-fovea distance,Grading scale,Scan interval"
    read(f"image,{own}\na.jpg{',1' * len(own.split(','))}")
    assert not caplog.text


def test_an_eye_column_of_ids_and_a_second_file_name_stay_the_users_own(read, caplog):
    first, _, _ = read("filename,image,side,eye\nx.jpg,a.jpg,R,L\ny.jpg,b.jpg,R,M\nz.jpg,c.jpg,L,N")
    assert first == {"filename": "x.jpg", "image": "a.jpg", "side": "R", "eye": "L"}
    (message,) = caplog.messages
    assert "'image' and 'filename' differ; the image is taken from 'image'" in message


def test_two_columns_of_sides_add_up_and_fail_the_row_where_they_disagree(read, caplog):
    same, filled, both, contrary = read("image,side,Eye\na,right,OD\nb,,OS\nc,,OU\nd,R,OS")
    assert [listed_side(row).get("side") for row in (same, filled, both)] == ["right", "left", None]
    assert "'Eye' gives no side in row 4" in caplog.text
    with pytest.raises(InputError, match="R under side, but OS under Eye"):
        listed_side(contrary)


def test_a_spacing_in_two_units_must_agree(read):
    same, contrary = read("image,Depth spacing (mm),depth_spacing_um\na,0.0039,3.87\nb,0.002,3.87")
    assert listed_placement(same) == {"spacing": {"depth_um": 3.87}}
    with pytest.raises(InputError, match=r"3.87 under depth_spacing_um, but 0.002 under Depth spacing \(mm\)"):
        listed_placement(contrary)


def test_a_patient_is_not_a_failed_lookup_nor_split_by_an_accents_encoding(read, caplog):
    rows = read("image,patient\na,#N/A\nb,#REF!\nc,Zo\u00eb\nd,Zoe\u0308\ne,#12")
    assert [row.get("patient") for row in rows] == [None, None, "Zoë", "Zoë", "#12"]
    assert "formula's error in row 2 and 1 more" in caplog.text


def test_a_corrected_mask_goes_before_the_mask_beside_it(read, caplog):
    rows = read("image,mask,Corrected mask,Segmentation\na,a.png,new.png,s.png\nb,b.png,,")
    assert [row["mask"] for row in rows] == ["new.png", "b.png"]
    assert "'mask' is read only where 'Corrected mask' is empty" in caplog.text
    assert "'Segmentation' is not understood" in caplog.text
