import io

import nibabel
import numpy as np
import pytest
from PIL import Image

from eyebundles.oct.inference.transforms import LoadScand
from eyebundles.oct.io.continuity import continuity_doubts, find_breaks
from eyebundles.oct.phantom import make_phantom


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
        (doubt,) = LoadScand()({"image": source})["input"].findings
        assert (doubt.code, doubt.level) == ("not_one_scan", "review")
        assert f"another scan seems to start between {place}:" in doubt.text
    assert find_breaks(phantom.voxels) == find_breaks(shaken(phantom.voxels)) == []


def doubts_of(bscans):
    return continuity_doubts(np.array(bscans), [f"b{number}" for number in range(len(bscans))])


def encoded(bscan, **options):
    Image.fromarray(bscan).save(file := io.BytesIO(), **options)
    return np.asarray(Image.open(file).convert("L"))


@pytest.mark.parametrize("options", [{"format": "PNG"}, {"format": "JPEG", "quality": 50}, {"format": "WEBP"}])
def test_a_bscan_that_was_exported_twice_is_named(phantom, options):
    scan = phantom.voxels[:8]
    copies = [encoded(bscan, **options) for bscan in scan]
    assert doubts_of([*scan[:3], copies[2], *scan[3:]]) == [
        "the same picture stands twice, as b2 and b3: keep each B-scan once"
    ]
    (doubt,) = doubts_of([bscan for pair in zip(scan, copies, strict=True) for bscan in pair])
    assert "as b0 and b1, as b2 and b3, as b4 and b5 and in 5 more places" in doubt


def test_alike_or_blank_bscans_and_a_shared_side_panel_are_no_copies():
    scan = make_phantom((6, 256, 384), (11.5, 3.9, 0.01), domes=()).voxels
    noise = np.random.default_rng(0).integers(0, 255, scan[0].shape, np.uint8)
    assert doubts_of([*scan[:3], 0 * noise, 0 * noise, noise, noise, *scan[3:]]) == []
    assert doubts_of([np.hstack([scan[0], bscan]) for bscan in scan[1:]]) == []
    assert doubts_of(0 * scan) == doubts_of(scan[:1]) == []


def test_a_real_raster_has_no_copies_until_it_is_doubled(rasters):
    for scan in rasters:
        assert doubts_of(scan) == []
        (doubt,) = doubts_of([form for bscan in scan for form in (bscan, encoded(bscan, format="JPEG"))])
        assert f"as b4 and b5 and in {len(scan) - 3} more places" in doubt
