"""What a file or a user states is used, or named."""

import nibabel
import numpy as np
import pydicom
import pytest

import eyebundles
from eyebundles.core.errors import InputError
from eyebundles.core.findings import doubt
from eyebundles.oct.inference.transforms import LoadScand
from eyebundles.oct.io.reading import read_scan, scan_contents
from eyebundles.oct.phantom import make_phantom
from scan_files import group, raster, star, write_dicom, write_e2e, write_vol, write_xml

SPACING = (11.5, 3.9, 120)


@pytest.fixture(scope="module")
def voxels():
    return make_phantom((3, 256, 384), SPACING).voxels


def nifti(folder, voxels, spacing=SPACING, name="a.nii"):
    image = nibabel.Nifti1Image(voxels.T, np.diag([*np.divide(spacing, 1000), 1]))
    image.header.set_xyzt_units("mm")
    nibabel.save(image, folder / name)
    return folder / name


def load(path, spacing=None, **listed):
    """The spacing that is used, the doubts and the notes."""
    scan = LoadScand(spacing=spacing)({"image": path} | ({"spacing": listed} if listed else {}))["input"]
    doubts, notes = (
        "; ".join(said.text for said in scan.findings if said.level == level) for level in ("review", "note")
    )
    return list(vars(scan.layout.spacing).values()), doubts, notes


def edit_dicom(path, **attributes):
    dataset = pydicom.dcmread(path)
    dataset.update(attributes)
    dataset.save_as(path)


def test_a_given_spacing_that_contradicts_the_header_names_both(tmp_path, voxels):
    path = nifti(tmp_path, voxels)
    for spacing, doubts, _ in (load(path, (11.5, 3.9, 30)), load(path, SPACING, bscan_um=30)):
        assert spacing == [11.5, 3.9, 30]
        assert "given as B-scan 30 µm, and the file says B-scan 120 µm" in doubts


def test_rounding_and_a_lists_override_are_no_contradiction(tmp_path, voxels):
    path = nifti(tmp_path, voxels, (11.182, 3.872, 29.82))
    assert load(path, (11, 3.9, 30))[1:] == ("", "")
    assert load(path, (11.2, 3.87, 120), bscan_um=30)[1:] == ("", "")


def test_a_partial_spacing_keeps_the_headers_other_axes_and_says_so(tmp_path, voxels):
    spacing, doubts, notes = load(nifti(tmp_path, voxels), 3.9)
    assert (spacing, doubts) == (pytest.approx(SPACING), "")
    assert "A-scan 11.5 µm, B-scan 120 µm" in notes
    assert "(B-scan 120 µm), which may be wrong too" in load(tmp_path / "a.nii", (23, 3.9))[1]


def test_a_rejected_spacing_is_a_doubt_until_it_is_replaced_and_a_default_is_none(tmp_path, voxels):
    path = nifti(tmp_path, voxels[:1], (115, 39, 1000))
    assert "(A-scan 115 µm, depth 39 µm) does not fit an eye" in load(path)[1]
    assert load(path, 3.9)[1]
    assert not load(path, (11.5, 3.9))[1]
    assert not load(nifti(tmp_path, voxels[:1], (1000, 1000, 1000)))[1]
    assert not load(nifti(tmp_path, voxels[:1], (11.5, 3.9, 5000)))[1]


def test_a_converters_default_is_neither_used_nor_contradicted(tmp_path, voxels):
    path = tmp_path / "a.dcm"
    write_dicom(path, voxels, (10, 3.9, 50))
    edit_dicom(path, Manufacturer="Heidelberg Engineering")
    assert load(path) == (pytest.approx([10, 3.9, 50]), "", "")  # a device's file places its B-scans
    write_dicom(path, voxels, (10, 3.9, 50), change=lambda frame: frame.pop("OphthalmicFrameLocationSequence"))
    edit_dicom(path, Manufacturer="Heidelberg Engineering")
    spacing, doubts, _ = load(path)
    assert (spacing, "converter's default" in doubts) == (pytest.approx([None, 3.9, None]), True)
    assert load(path, SPACING) == (list(SPACING), "", "")


def test_a_file_that_states_two_spacings_is_a_doubt(tmp_path, voxels):
    def with_own_spacing(frame):
        frame.update(group(PixelMeasures={"PixelSpacing": [0.0039, next(widths)]}))

    widths = iter([0.0115, 0.0115, 0.023])
    write_dicom(tmp_path / "frames.dcm", voxels, SPACING, change=with_own_spacing)
    write_dicom(tmp_path / "slices.dcm", voxels, SPACING)
    edit_dicom(tmp_path / "slices.dcm", SpacingBetweenSlices=0.03)
    write_vol(tmp_path / "a.vol", voxels, (11.5, 3.9, 30), raster(3, 0.12))
    write_xml(xml := tmp_path / "a.xml", voxels, SPACING)
    xml.write_bytes(b"0.023".join(xml.read_bytes().rsplit(b"0.0115", 1)))
    image = nibabel.load(nifti(tmp_path, voxels))
    image.header["srow_z"][2] = 0.03
    nibabel.save(nibabel.Nifti1Image(voxels.T, None, image.header), tmp_path / "sform.nii")
    for name in ("frames.dcm", "a.xml"):
        assert "two spacings, A-scan 11.5 µm and A-scan 23 µm" in load(tmp_path / name)[1], name
    for name in ("slices.dcm", "a.vol", "sform.nii"):
        assert "two spacings, B-scan 120 µm and B-scan 30 µm" in load(tmp_path / name)[1], name
        assert not load(tmp_path / name, (11.5, 3.9, 30))[1]


@pytest.mark.parametrize(
    ("series", "frames", "side"), [("R", "", None), ("", "RRR", None), ("L", "LLR", None), ("L", "LLL", "left")]
)
def test_a_dicom_scan_with_two_sides_has_none(tmp_path, voxels, series, frames, side):
    def with_side(frame):
        frame.update(group(FrameAnatomy={"FrameLaterality": next(codes, "")}))

    codes = iter(frames)
    write_dicom(tmp_path / "a.dcm", voxels, SPACING, change=with_side)
    edit_dicom(tmp_path / "a.dcm", Laterality=series)
    assert read_scan(tmp_path / "a.dcm")[1].side == side
    assert ("ImageLaterality says left" in load(tmp_path / "a.dcm")[1]) == (side is None)


def test_e2e_bscans_without_metadata_are_named(tmp_path, voxels):
    write_e2e(path := tmp_path / "a.e2e", voxels, SPACING, "RL")
    content, known, unknown = path.read_bytes(), (10004).to_bytes(4, "little"), (10999).to_bytes(4, "little")
    path.write_bytes(content.replace(known, unknown, 5))  # in the directory: the first series, and two of the second
    assert scan_contents(path).scans == 2
    with pytest.raises(InputError, match="3 B-scans has no B-scan metadata"):
        read_scan(path, 1)
    assert read_scan(path, 2)[1].findings == (doubt("bscans_missing", "only 1 of the series' 3 B-scans could be read"),)


def test_a_placement_that_cannot_be_used_is_named(tmp_path, voxels):
    nifti(tmp_path, voxels[:1], name="inside.nii")
    nifti(tmp_path, voxels[:1], name="outside.nii")
    nifti(tmp_path, voxels, (1000, 1000, 1000), "unscaled.nii")
    write_vol(tmp_path / "vertical.vol", voxels, SPACING, [(y, x, v, u) for x, y, u, v in raster(3, 0.12)])
    write_vol(tmp_path / "star.vol", voxels[:2], SPACING, star(2))
    rows = "inside.nii,9,0\noutside.nii,900,0\nunscaled.nii,9,1\nvertical.vol,9,1\nstar.vol"
    (tmp_path / "a.csv").write_text(f"image,fovea_ascan,fovea_bscan\n{rows}")
    results = eyebundles.drusen(tmp_path / "a.csv", tmp_path / "out", first_bscan="superior", progress=False)
    inside, outside, unscaled, vertical, line, _ = results
    assert (inside.status, outside.status, line.status) == ("ok", "review", "ok")
    assert "outside A-scans 0-383" in outside.message
    assert all("the given fovea is not used" in result.message for result in (inside, unscaled))
    assert "no field is named from the given first_bscan" in vertical.message
    assert "has no order" in line.message
