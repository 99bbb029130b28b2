import pytest
from openpyxl import Workbook

from eyebundles.cli import main
from eyebundles.training.lists import read_lists

DRISHTI = "Drishti-GS1_files/Drishti-GS1_files"
FILES = [
    "Training400/Glaucoma/g0001.jpg",
    "Training400/Non-Glaucoma/n0001.jpg",
    "Annotation-Training400/Disc_Cup_Masks/Glaucoma/g0001.bmp",
    "Annotation-Training400/Disc_Cup_Masks/Non-Glaucoma/n0001.bmp",
    "Annotation-Training400/Disc_Cup_Fovea_Illustration/g0001.jpg",
    "__MACOSX/Training400/Glaucoma/._g0001.jpg",
    "REFUGE-Validation400/V0001.jpg",
    "REFUGE-Validation400-GT/Disc_Cup_Masks/V0001.bmp",
    "Test400/T0001.jpg",
    "REFUGE-Test-GT/Disc_Cup_Masks/N/T0001.bmp",
    f"{DRISHTI}/Training/Images/drishtiGS_002.png",
    f"{DRISHTI}/Training/GT/drishtiGS_002/SoftMap/drishtiGS_002_ODsegSoftmap.png",
    f"{DRISHTI}/Training/GT/drishtiGS_002/SoftMap/drishtiGS_002_cupsegSoftmap.png",
    f"{DRISHTI}/Test/Images/drishtiGS_001.png",
]
SHEETS = {
    "Annotation-Training400/Fovea_location.xlsx": [["ID", "ImgName", "Fovea_X"], [1, "g0001.jpg", 1057.9]],
    "REFUGE-Validation400-GT/Fovea_locations.xlsx": [["ID", "ImgName", "Glaucoma Label"], [1, "V0001.jpg", 1]],
    "REFUGE-Test-GT/Glaucoma_label_and_Fovea_location.xlsx": [["ImgName", "Label(Glaucoma=1)"], ["T0001.jpg", 0]],
    "Drishti-GS1_files/Drishti-GS1_diagnosis.xlsx": [
        [None, "Diagnosis"],
        [],
        [None, "Drishti-GS File", "Patient ID", "Marking 1", "Total"],
        [],
        [None, "drishtiGS_001'", 11, 1, "Glaucomatous"],
        [None, "drishtiGS_002'", 12, 1, "Normal"],
    ],
}


@pytest.fixture
def downloads(tmp_path):
    for path in (tmp_path / "in" / name for name in FILES):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    for name, rows in SHEETS.items():
        workbook = Workbook()
        for row in rows:
            workbook.active.append(row)
        workbook.save(tmp_path / "in" / name)
    return tmp_path / "in"


def test_each_published_part_becomes_its_own_list(tmp_path, downloads, capsys):
    def listed(name, *columns):
        cases = read_lists(tmp_path / "out" / name, "index.csv", files=["mask", "disc", "cup"], flags=["glaucoma"])
        return [[getattr(case.get(column), "name", case.get(column)) for column in columns] for case in cases]

    assert main(["import", str(downloads), "-o", str(tmp_path / "out")]) == 0
    assert "1 photographs, 0 masks, 1 diagnoses" in capsys.readouterr().out
    assert listed("refuge-training", "mask", "glaucoma") == [["g0001.bmp", 1], ["n0001.bmp", 0]]
    assert listed("refuge-validation", "image", "mask", "glaucoma") == [["V0001.jpg", "V0001.bmp", 1]]
    assert listed("refuge-test", "mask", "glaucoma") == [["T0001.bmp", 0]]
    assert listed("drishti-training", "cup", "glaucoma", "patient") == [
        ["drishtiGS_002_cupsegSoftmap.png", 0, "drishti-12"]
    ]
    assert listed("drishti-test", "disc", "glaucoma") == [[None, 1]]
    assert main(["import", str(downloads), "-o", str(tmp_path / "out")]) == 2
    assert "exists already" in capsys.readouterr().err


def test_an_ambiguous_or_foreign_folder_is_refused(tmp_path, downloads, capsys):
    (downloads / "V0001.jpg").touch()
    for folder, message in ((downloads, "V0001.jpg is there twice"), (downloads / "__MACOSX", "holds no photograph")):
        assert main(["import", str(folder), "-o", str(tmp_path / "out")]) == 2
        assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
