import nibabel
import numpy as np
import pytest
from PIL import Image

from eyebundles.oct.inference.transforms import LoadScand
from eyebundles.oct.io.continuity import find_breaks


def pictures(folder, pattern, size=None):
    images = (Image.open(path).convert("L") for path in sorted(folder.glob(pattern)))
    return np.stack([np.asarray(image.resize(size or image.size)) for image in images])


def shaken(scan, noise=25):
    random = np.random.default_rng(0)
    moved = [np.roll(bscan, (random.integers(-30, 30), random.integers(-4, 5)), (0, 1)) for bscan in scan]
    return (moved + random.normal(0, noise, scan.shape)).clip(0, 255).astype(np.uint8)


@pytest.fixture(scope="module")
def rasters(real_data):
    bonn = np.asarray(nibabel.load(real_data / "oct/bonn/volume.nii.gz").dataobj)[..., :48].T
    healthy = [pictures(real_data / "oct/healthy-training/images", f"subject{n}_*") for n in range(1, 5)]
    optovue = pictures(real_data / "oct/other-scanners/images", "optovue-raster*")
    return [*(bonn[::step] for step in (1, 2, 4, 8)), optovue, *healthy]


def test_a_real_raster_has_no_break_even_with_noise_movement_and_a_blink(rasters):
    for scan in rasters:
        blinking = scan.copy()
        blinking[len(scan) // 2] = 0
        assert [find_breaks(form) for form in (scan, shaken(scan), blinking)] == [[]] * 3


def test_a_fellow_eye_or_a_second_scan_is_found_where_it_starts(rasters):
    for scan in rasters:
        for second in (scan[..., ::-1], shaken(scan, 10)):
            assert find_breaks(np.concatenate([scan, second])) == [(len(scan) - 1, len(scan))]


def test_unrelated_bscans_are_no_volume(real_data):
    assert find_breaks(pictures(real_data / "oct/kermany-training/images", "*-1.jpeg", (512, 496))[:10])


def test_the_break_is_named_in_a_stack_and_in_one_file(tmp_path, phantom):
    twice = np.concatenate([phantom.voxels[::2], shaken(phantom.voxels[::2], 5)])
    for index, bscan in enumerate(twice):
        Image.fromarray(bscan).save(tmp_path / f"b{index}.png")
    nibabel.save(nibabel.Nifti1Image(twice.T, np.eye(4)), tmp_path / "a.nii")
    for source, place in ((tmp_path, "b12.png and b13.png"), (tmp_path / "a.nii", "B-scan 13 and B-scan 14")):
        (doubt,) = LoadScand()({"image": source})["doubts"]
        assert f"another scan seems to start between {place}:" in doubt
    assert find_breaks(phantom.voxels) == find_breaks(shaken(phantom.voxels)) == []
