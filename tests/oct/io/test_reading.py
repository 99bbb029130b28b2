import itertools

import nibabel
import numpy as np
import pytest
from PIL import Image

from eyebundles.core.errors import InputError
from eyebundles.oct.io.reading import read_scan
from eyebundles.oct.measures.spacing import Spacing, parse_spacing


def save(path, voxels, zooms, unit="mm"):
    image = nibabel.Nifti1Image(voxels, np.diag([*zooms, 1]))
    image.header.set_xyzt_units(unit)
    nibabel.save(image, path)
    return path


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_any_axis_order_reads_alike(tmp_path, phantom, order):
    voxels = phantom.voxels.repeat(3, 0)  # enough B-scans to be mistaken for rows or A-scans
    zooms = np.array([0.033, 0.0039, 0.0115])
    scan, layout = read_scan(save(tmp_path / "a.nii", voxels.transpose(order), zooms[list(order)]))
    assert np.array_equal(scan, voxels)
    assert list(vars(layout.spacing).values()) == pytest.approx([11.5, 3.9, 33])


@pytest.mark.parametrize(
    ("zooms", "unit", "depth_um"),
    [
        ((11.5, 3.9, 100), "micron", 3.9),
        ((11.5, 3.9, 100), "unknown", 3.9),
        ((0.0115, 0.0039, 0.1), "unknown", 3.9),
        ((11.5, 3.9, 100), "mm", None),
        ((1, 1, 1), "mm", None),
        ((1, 1, 1), "micron", None),
        ((1, 1, 1), "unknown", None),
        ((0.0115, 0.0039, 1), "mm", 3.9),
    ],
)
def test_a_default_or_absurd_spacing_is_never_used(tmp_path, phantom, zooms, unit, depth_um):
    _, layout = read_scan(save(tmp_path / "a.nii", phantom.voxels.T, zooms, unit))
    assert layout.spacing.depth_um == pytest.approx(depth_um)
    assert (layout.spacing.bscan_um is None) == (depth_um is None or zooms[2] == 1)


@pytest.mark.parametrize(
    "given", [(3.9, 11.5, 30), (1, 1, 1), (11.5, 0.0039, 30), (), "3.9", (1, 2, 3, 4), float("nan")]
)
def test_a_spacing_that_is_not_an_eyes_is_refused(given):
    with pytest.raises(InputError, match="does not fit"):
        parse_spacing(given)


def test_one_number_is_the_depth():
    assert parse_spacing(3.9) == Spacing(depth_um=3.9)


def test_tiff_pages_are_bscans(tmp_path, phantom):
    first, *others = (Image.fromarray(bscan.astype(np.uint16) * 257) for bscan in phantom.voxels[:3])
    first.save(tmp_path / "a.tif", save_all=True, append_images=others)
    assert np.array_equal(read_scan(tmp_path / "a.tif")[0], phantom.voxels[:3].astype(np.uint16) * 257)


def test_a_stack_names_the_file_that_does_not_fit(tmp_path):
    for name, size in (("b1.png", (100, 80)), ("map.png", (90, 90))):
        Image.new("L", size).save(tmp_path / name)
    with pytest.raises(InputError, match=r"map\.png: a B-scan is 90 x 90 pixels but the first is 100 x 80"):
        read_scan([tmp_path / "b1.png", tmp_path / "map.png"])


def test_a_huge_volume_is_refused_from_its_header(tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((4000, 4000, 4000))
    (tmp_path / "a.nii").write_bytes(header.binaryblock + bytes(4))
    with pytest.raises(InputError, match="too large"):
        read_scan(tmp_path / "a.nii")
