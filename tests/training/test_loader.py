import numpy as np
import pytest
import torch
from monai.data import Dataset

from eyebundles.core.bundle import DRUSEN, run_configs
from eyebundles.oct.phantom import make_phantom
from eyebundles.training.loader import SharedMemoryLoader

SCANS = 270  # more than a worker can be handed file descriptors


@pytest.fixture(scope="module")
def many_scans(tmp_path_factory):
    folder, phantom = tmp_path_factory.mktemp("scans"), make_phantom((2, 224, 96), (11.5, 3.9, 500))
    phantom.save(folder / "0.nii")
    np.savez(folder / "lines.npz", **vars(phantom.surfaces))
    for index in range(1, SCANS):
        (folder / f"{index}.nii").hardlink_to(folder / "0.nii")
    (folder / "index.csv").write_text("image,surfaces\n" + "".join(f"{n}.nii,lines.npz\n" for n in range(SCANS)))
    return folder


@pytest.mark.parametrize("overlays", [[], ["paper/recipe"]], ids=["shipped", "paper"])
def test_a_worker_starts_on_hundreds_of_scans(many_scans, overlays):
    settings = {"dataset_dir": many_scans, "validation_share": 0, "loader_workers": 1, "batch_size": 2}
    settings |= {"rows": 64, "columns": 32, "width": 2} if overlays else {}
    loader = run_configs(DRUSEN, "train", *overlays, **settings, run=[]).get_parsed_content("train#dataloader")
    assert len(loader.dataset) >= SCANS
    assert next(iter(loader))["image"].any()


def test_shared_images_are_unchanged():
    images = [torch.randint(256, (1 + n % 3, 4, 5 + n), dtype=torch.uint8) for n in range(70)]
    dataset = SharedMemoryLoader(Dataset([{"image": image.clone()} for image in images]), num_workers=1).dataset
    for case, image in zip(dataset.data, images, strict=True):
        assert case["image"].is_shared()
        assert case["image"].equal(image)
