import nibabel
import numpy as np
import pytest
import SimpleITK
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.io import savemat

import eyebundles
import scan_files
from eyebundles.core.errors import InputError
from eyebundles.oct.io.layout import Raster
from eyebundles.oct.io.reading import read_scan, scan_contents
from eyebundles.oct.phantom import Dome, make_phantom
from helpers import read_table
from scan_files import PATIENT, star, write_dicom, write_e2e, write_topcon, write_vol, write_xml

SPACING = (11.5, 3.9, 250)


def write_itk(path, voxels, spacing):
    image = SimpleITK.GetImageFromArray(voxels.transpose(2, 0, 1))  # depth first
    image.SetSpacing([spacing[axis] / 1000 for axis in (1, 2, 0)])
    image.SetOrigin((1, 2, 3))
    image.SetDirection((0, 1, 0, -1, 0, 0, 0, 0, 1))
    SimpleITK.WriteImage(image, path)


WRITERS = {
    **dict.fromkeys(("a.nrrd", "a.nhdr", "a.mha", "a.mhd"), write_itk),
    **dict.fromkeys(("a.DCM", "1.2.840.7"), write_dicom),
    **dict.fromkeys(("a.fda", "a.fds"), write_topcon),
    "a.vol": write_vol,
    "a.xml": write_xml,
    "a.E2E": write_e2e,
}


@pytest.fixture(scope="module")
def eye():
    """The druse lies towards the last A-scans."""
    return make_phantom((9, 256, 384), SPACING, domes=[Dome(1000, 250, 450, 90)])


@pytest.fixture(scope="module")
def study(tmp_path_factory, eye):
    """The results of one eye in every format, by file name."""
    folder = tmp_path_factory.mktemp("formats")
    for name, write in WRITERS.items():
        write(folder / name, eye.voxels, SPACING)
    eye.save(folder / "a.nii")
    affine = nibabel.load(folder / "a.nii").affine
    for name, voxels, zoom in (
        ("16-bit", eye.voxels * np.uint16(200), 1),
        ("linear", (eye.voxels / np.float32(255)) ** 4, 1),
        ("twice", eye.voxels.repeat(2, 2) / np.float32(255), 0.5),
    ):
        nibabel.save(nibabel.Nifti1Image(voxels.T, affine * [zoom, 1, 1, 1]), folder / f"{name}.nii")
    savemat(folder / "a.mat", {"images": eye.voxels.transpose(1, 2, 0)})
    (folder / "notes.xml").write_text("<notes/>")
    (folder / "list.csv").write_text(
        "image;ascan_spacing_um;depth_spacing_um;bscan_spacing_um\na.E2E;11,5;;250\na.mat;11,5;3,9;250"
    )
    results = eyebundles.drusen([folder, folder / "list.csv"], folder / "out", progress=False)
    return {result.source.name: result for result in results}


def test_every_format_gives_one_row_with_the_same_drusen_in_the_same_bscans(study):
    assert set(study) == {*WRITERS, "a.nii", "16-bit.nii", "linear.nii", "twice.nii", "a.mat"}
    load = np.load(study["a.nii"].surfaces)["drusen_height"].mean(1)
    for name, result in study.items():
        assert result.status == "ok", (name, result.message)
        assert result.drusen_volume_mm3 == pytest.approx(study["a.nii"].drusen_volume_mm3, rel=0.03), name
        assert np.nanmean(np.load(result.surfaces)["drusen_height"], 1) == pytest.approx(load, abs=0.1), name


@pytest.mark.parametrize(
    ("name", "side", "first_bscan", "field", "device"),
    [
        ("a.vol", "left", "inferior", "inner_temporal", "Heidelberg Engineering"),
        ("a.xml", "left", "inferior", "inner_temporal", None),
        ("a.DCM", "left", "inferior", "inner_temporal", "Maker One"),
        ("a.E2E", "left", None, "inner_temporal", "Heidelberg Engineering"),
        ("a.fda", "left", None, "inner_last_ascans", "Topcon 3D OCT-2000"),
        ("a.nrrd", None, None, "inner_last_ascans", None),
    ],
)
def test_fields_are_named_only_as_far_as_the_file_says(study, name, side, first_bscan, field, device):
    result = study[name]
    fullest = max(read_table(result.regions)[2:], key=lambda row: float(row["drusen_volume_mm3"] or 0))
    assert (result.side, result.first_bscan, fullest["region"], result.device) == (side, first_bscan, field, device)


@pytest.mark.parametrize("name", ["a.nrrd", "a.mhd", "a.DCM"])
def test_a_viewer_puts_the_mask_on_its_scan(study, name):
    scan, mask = (SimpleITK.ReadImage(path) for path in (study[name].source, study[name].mask))
    for fact in ("GetSize", "GetSpacing", "GetOrigin", "GetDirection"):
        assert getattr(mask, fact)() == pytest.approx(getattr(scan, fact)(), abs=1e-5), fact
    pixels, labels = map(SimpleITK.GetArrayFromImage, (scan, mask))
    assert pixels[labels == 2].mean() > 170  # the bright RPE


def test_a_vendor_files_mask_has_its_spacing(study):
    assert nibabel.load(study["a.vol"].mask).header.get_zooms() == pytest.approx(np.divide(SPACING, 1000))


def test_no_output_names_the_patient(study):
    files = [path for path in study["a.vol"].mask.parents[1].rglob("*") if path.is_file()]
    assert len(files) > 80
    assert not [path for path in files if PATIENT[-6:].encode() in path.read_bytes()]


@pytest.mark.parametrize("name", [name for name in WRITERS if name not in ("a.nhdr", "a.mhd")])
@pytest.mark.parametrize("share", [0, 0.001, 0.6])
def test_a_cut_file_is_refused_without_quoting_it(tmp_path, eye, name, share):
    WRITERS[name](tmp_path / name, eye.voxels, SPACING)
    content = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[: int(share * len(content))])
    with pytest.raises(InputError, match=r"cannot be read|cut short|not an OCT") as caught:
        read_scan(tmp_path / name)
    assert PATIENT[-6:] not in str(caught.value)


@pytest.mark.parametrize("name", ["a.nrrd", "a.nhdr", "a.mha", "a.mhd", "a.nii.gz", "a.png"])
def test_damage_that_a_checksum_shows_is_refused(tmp_path, eye, name):
    voxels = eye.voxels[0] if name == "a.png" else eye.voxels[:2]
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(voxels), tmp_path / name, True)
    assert np.array_equal(read_scan(tmp_path / name)[0].squeeze(), voxels)
    data = max(tmp_path.iterdir(), key=lambda path: path.stat().st_size)
    content = data.read_bytes()
    for place in range(5000, 50000, 5000):
        data.write_bytes(content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :])
        with pytest.raises(InputError, match="cannot be read"):
            read_scan(tmp_path / name)


def test_a_file_with_several_scans_gives_a_row_for_each_and_lines_get_no_volume(tmp_path, eye):
    voxels = eye.voxels[4:7]
    write_e2e(tmp_path / "both.e2e", voxels, SPACING, "RL")
    write_xml(tmp_path / "both.xml", voxels, SPACING, "RL")
    write_vol(tmp_path / "star.vol", voxels, SPACING, star(3))
    write_dicom(tmp_path / "star.dcm", voxels, SPACING, star(3))
    write_dicom(tmp_path / "star-gap.dcm", voxels, SPACING, positions=[0, 1, 5])
    write_topcon(tmp_path / "star.fda", voxels, SPACING, mode=3)
    results = eyebundles.drusen(tmp_path, tmp_path / "out", spacing=SPACING, progress=False)
    assert [(r.scan_in_file, r.side, r.bscans) for r in results[:4]] == [(1, "right", 3), (2, "left", 3)] * 2
    assert [(r.scan_in_file, r.drusen_volume_mm3) for r in results[4:]] == [(1, None), (2, None), (3, None)] * 4
    assert all("each has a row" in result.message and result.drusen_count == 1 for result in results[4:])
    assert len({result.mask for result in results}) == 16


def test_e2e_has_no_lateral_spacing_and_a_given_side_that_differs_is_a_doubt(tmp_path, eye):
    write_e2e(tmp_path / "a.e2e", eye.voxels[:2], SPACING)
    (result,) = eyebundles.drusen(tmp_path, tmp_path / "out", side="right", progress=False)
    assert (result.drusen_volume_mm3, result.ascan_spacing_um, result.side) == (None, None, "right")
    assert result.depth_spacing_um == pytest.approx(3.9)
    assert "give --spacing" in result.message
    assert "the file says left" in result.message


def test_vertical_bscans_get_no_anatomical_names(tmp_path, eye):
    write_vol(
        tmp_path / "a.vol",
        eye.voxels,
        SPACING,
        [(y, x, end_y, end_x) for x, y, end_x, end_y in scan_files.raster(9, 0.25)],
    )
    (result,) = eyebundles.drusen(tmp_path, tmp_path / "out", side="left", progress=False)
    assert not [row for row in read_table(result.regions) if "nasal" in row["region"] or "erior" in row["region"]]


@pytest.mark.parametrize(
    ("name", "side", "depth_um"),
    [("P1_Macular Cube 200x200_1-2-2020_9-9-9_OS_sn12_cube_z.img", "left", 2000 / 1024), ("GOOD.img", None, None)],
)
def test_a_cirrus_cube_is_turned_upright_and_only_its_exported_name_gives_a_spacing(tmp_path, name, side, depth_um):
    stored = np.zeros((200, 1024, 200), np.uint8)
    stored[5, -1, -3] = 9
    stored.tofile(tmp_path / name)
    scan, layout = read_scan(tmp_path / name)
    assert (scan[5, 0, 2], layout.side, layout.spacing.depth_um) == (9, side, depth_um)


@pytest.mark.parametrize("name", ["a.nrrd", "a.mha", "a.dcm"])
def test_a_writers_default_spacing_is_not_used(tmp_path, eye, name):
    (write_dicom if name == "a.dcm" else write_itk)(tmp_path / name, eye.voxels, (1000, 1000, 1000))
    assert set(vars(read_scan(tmp_path / name)[1].spacing).values()) == {None}


def test_a_huge_grid_is_refused_from_its_header(tmp_path):
    (tmp_path / "a.nrrd").write_text("NRRD0004\ntype: uchar\ndimension: 3\nsizes: 4000 4000 4000\nencoding: raw\n\n")
    with pytest.raises(InputError, match="too large"):
        read_scan(tmp_path / "a.nrrd")


@given(st.floats(-180, 180), st.floats(0.02, 0.5), st.integers(4, 50))
def test_a_turned_raster_keeps_its_step_and_one_with_a_gap_is_none(angle, step, count):
    places = (np.array([0, 6]) + 1j * step * np.arange(count + 1)[:, None]) * np.exp(1j * np.radians(angle))
    ends = np.stack([places.real, places.imag], -1)
    assert Raster.of(ends).step == pytest.approx(step)
    assert step < 0.05 or Raster.of(np.delete(ends, count // 2, 0)) is None


def test_real_heidelberg_files(tmp_path, real_data):
    samples = real_data / "oct/samples"
    circle, line = eyebundles.drusen(
        [samples / "disc-circle.vol", samples / "macula-line.vol"], tmp_path, progress=False
    )
    for result in (circle, line):
        assert (result.status != "failed", result.side, result.drusen_volume_mm3) == (True, "right", None)
        assert result.depth_spacing_um == pytest.approx(3.872, abs=0.001)
        assert Image.open(result.overlay).size == (768, 496)
    from eyepy.io.he import HeVolReader

    heyex = HeVolReader(line.source).layers[:2, 0]  # the device's own ILM and BM
    ours = np.load(line.surfaces)
    assert np.nanmedian(np.abs([ours["ilm"][0], ours["bm"][0]] - heyex), axis=1).max() < 1.5
    assert [scan_contents(samples / name).scans for name in ("noise.vol", "noise-heyex-xml/test_dummy.xml")] == [1, 1]


def test_a_dicom_slice_thickness_is_a_doubt_and_circles_are_no_raster(tmp_path, eye):
    def without_position(frame):
        del frame.PlanePositionSequence

    def circle(frame):
        without_position(frame)
        (place,) = frame.OphthalmicFrameLocationSequence
        turn = np.linspace(0, 6.2, 384)
        place.ReferenceCoordinates = (
            (400 + place.ReferenceCoordinates[0] * np.c_[np.sin(turn), np.cos(turn)]).ravel().tolist()
        )

    write_dicom(tmp_path / "a.dcm", eye.voxels[4:7], SPACING, change=without_position)
    write_dicom(tmp_path / "b.dcm", eye.voxels[4:7], SPACING, change=circle)
    volume, *circles = eyebundles.drusen(tmp_path, tmp_path / "out", progress=False)
    assert (volume.status, "slice thickness" in volume.message) == ("review", True)
    assert [result.drusen_volume_mm3 for result in circles] == [None] * 3


def test_a_list_can_speak_of_one_scan_in_a_file(tmp_path, eye):
    write_e2e(tmp_path / "a.e2e", eye.voxels[4:6], SPACING, "RL")
    (tmp_path / "a.csv").write_text("image,scan_in_file,bscan_spacing_um\na.e2e,2,120\na.e2e,1,60\na.e2e,3,60")
    results = eyebundles.drusen(tmp_path / "a.csv", tmp_path / "out", progress=False)
    assert [(r.side, r.bscan_spacing_um) for r in results] == [("left", 120), ("right", 60), (None, None)]
    assert results[2].message == "scan_in_file is 3, and the file holds 2"
