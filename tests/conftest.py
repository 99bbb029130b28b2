import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings
from PIL import Image
from skimage.data import retina

from eyebundles.oct.phantom import make_phantom
from helpers import write_drawn_list, write_phantom_list

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs CUDA")


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("EYEBUNDLES_DATA")
    if not folder:
        pytest.skip("needs real eyes: set EYEBUNDLES_DATA to the folder that docs/how-to/reproduce.md describes")
    assert Path(folder, "fundus").is_dir(), f"EYEBUNDLES_DATA is {folder}, which has no fundus folder"
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def photograph():
    return Image.fromarray(retina())


@pytest.fixture(scope="session")
def drawn_list(tmp_path_factory):
    return write_drawn_list(tmp_path_factory.mktemp("photographs"))


@pytest.fixture(scope="session")
def phantom_list(tmp_path_factory):
    return write_phantom_list(tmp_path_factory.mktemp("scans"))


@pytest.fixture(scope="session")
def phantom():
    return make_phantom(shape=(25, 256, 384), spacing_um=(11.5, 3.9, 100.0))
