import shutil
import subprocess

import highdicom
import nibabel
import numpy as np
import pydicom
import pytest
from PIL import Image

import eyebundles
from eyebundles.oct.phantom import Dome, make_phantom
from helpers import drawn_eye, save_dicom
from scan_files import PATIENT, star, write_dicom

SPACING = (11.5, 3.9, 250)
NAMED = {
    "SpecificCharacterSet": "ISO_IR 100",
    "PatientName": f"{PATIENT}^A",
    "PatientID": "007",
    "PatientSex": "U",
    "PatientBirthDate": "00000000",
    "ImageLaterality": "R",
}


@pytest.fixture(scope="module")
def eye(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photograph")
    save_dicom(folder / "a.dcm", np.asarray(drawn_eye()[0]), **NAMED)
    return eyebundles.glaucoma(folder, folder / "out", dicom=True, progress=False)[0]


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    folder, phantom = tmp_path_factory.mktemp("scan"), make_phantom((5, 256, 384), SPACING, [Dome(900, 250, 450, 90)])
    phantom.voxels[0, :, :40] = 0
    write_dicom(folder / "a.dcm", phantom.voxels, SPACING)
    return eyebundles.drusen(folder, folder / "out", dicom=True, progress=False)[0]


def test_the_segmentations_lie_on_their_sources(eye, scan):
    read = highdicom.seg.segread(eye.dicom / "segmentation.dcm").pixel_array
    assert np.array_equal(read[0] + 2 * read[1], Image.open(eye.mask))
    (frame, _) = (segmentation := pydicom.dcmread(eye.dicom / "segmentation.dcm")).PerFrameFunctionalGroupsSequence
    referenced = frame.DerivationImageSequence[0].SourceImageSequence[0].ReferencedSOPInstanceUID
    assert (referenced, "00280030" in segmentation.to_json()) == (pydicom.dcmread(eye.source).SOPInstanceUID, False)
    read = highdicom.seg.segread(scan.dicom / "segmentation.dcm").get_pixels_by_source_frame
    labels = read(pydicom.dcmread(scan.source).SOPInstanceUID, [1, 2, 3, 4, 5], combine_segments=True)
    assert np.array_equal(labels, np.asarray(nibabel.load(scan.mask).dataobj).T)


def test_the_reports_hold_the_tables_measures(eye, scan):
    for result, name, unit in ((eye, "vertical_cdr", "1"), (scan, "drusen_volume_mm3", "mm3")):
        (findings,) = highdicom.sr.srread(result.dicom / "report.dcm").content.get_image_measurement_groups()
        (measurement,) = [item for item in findings.get_measurements() if item.name.meaning == name.replace("_", " ")]
        assert (measurement.value, measurement.unit.value) == (pytest.approx(getattr(result, name)), unit)
        assert findings.finding_sites[0].laterality.meaning.lower() == result.side
        assert findings.source_images[0].referenced_sop_instance_uid == pydicom.dcmread(result.source).SOPInstanceUID


def test_the_height_map_counts_from_the_top_edge_and_has_its_mandatory_attributes(scan):
    maps, lines = pydicom.dcmread(scan.dicom / "surfaces.dcm"), np.load(scan.surfaces)
    heights = np.frombuffer(maps.FloatPixelData, "<f4").reshape(maps.NumberOfFrames, maps.Rows, maps.Columns)
    assert (heights[:, 0, :30] == maps.FloatPixelPaddingValue).all()
    np.testing.assert_allclose(heights[:, 1:], [lines[name][1:] + 0.5 for name in ("ilm", "rpe", "bm")])
    (shared,) = maps.SharedFunctionalGroupsSequence
    assert shared.PixelMeasuresSequence[0].PixelSpacing == pytest.approx([0.25, 0.0115])
    assert shared.PlaneOrientationSequence[0].ImageOrientationPatient == pytest.approx([1, 0, 0, 0, 0, 1])
    assert shared.PlanePositionSequence[0].ImagePositionPatient == pytest.approx([2, 3, 0])
    assert maps.file_meta.MediaStorageSOPClassUID == maps.SOPClassUID

    from highdicom._standard_utils import get_iod_module_map, get_module_attribute_map  # dciodvfy predates this class

    modules = [module["key"] for module in get_iod_module_map()["height-map-segmentation"] if module["usage"] == "M"]
    attributes = [attribute for module in modules for attribute in get_module_attribute_map()[module]]
    assert not [
        a["keyword"] for a in attributes if a["type"] in ("1", "2") and not a["path"] and a["keyword"] not in maps
    ]


@pytest.mark.skipif(not shutil.which("dciodvfy"), reason="needs dciodvfy, from dicom3tools")
@pytest.mark.parametrize("name", ["segmentation", "report"])
def test_an_independent_validator_finds_no_error(eye, scan, name):
    for result in (eye, scan):
        lines = subprocess.run(
            ["dciodvfy", result.dicom / f"{name}.dcm"], capture_output=True, text=True, check=False
        ).stderr.splitlines()
        assert {"Segmentation", "ComprehensiveSR"} & set(lines)
        assert [line for line in lines if line.startswith("Error")] == []


def test_only_the_dicom_results_name_the_patient(eye, scan):
    for result in (eye, scan):
        files = [path for path in result.mask.parents[1].rglob("*") if path.is_file()]
        assert {path for path in files if b"Secret" in path.read_bytes()} == set(result.dicom.iterdir())
        assert all(str(pydicom.dcmread(path).PatientName).startswith(PATIENT) for path in result.dicom.iterdir())


def test_a_source_that_cannot_be_referenced_keeps_its_row(tmp_path):
    phantom = make_phantom((2, 256, 384), SPACING)
    write_dicom(tmp_path / "a.dcm", phantom.voxels, SPACING, star(2))
    write_dicom(tmp_path / "b.dcm", phantom.voxels, SPACING, change=lambda frame: frame.pop("PlanePositionSequence"))
    phantom.save(tmp_path / "c.nii")
    line, _, unplaced, other = eyebundles.drusen(tmp_path, tmp_path / "out", dicom=True, progress=False)
    assert (line.status, line.dicom, "no DICOM results" in line.message) == ("review", None, True)
    assert (unplaced.mask.exists(), "have no positions" in unplaced.message) == (True, True)
    assert (other.status, other.dicom) == ("ok", None)


def test_without_the_extra_the_run_says_so_and_does_not_start(tmp_path, monkeypatch, eye):
    monkeypatch.setattr("eyebundles.integrations.dicom.objects.HAS_HIGHDICOM", False)
    with pytest.raises(eyebundles.InputError, match="dicom extra"):
        eyebundles.glaucoma(eye.source, tmp_path / "out", dicom=True)
    assert not (tmp_path / "out").exists()
