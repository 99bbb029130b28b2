"""The zips and the wheel, away from the checkout and without the editable install."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import monai.bundle
import pytest

from eyebundles.core.bundle import DRUSEN, GLAUCOMA
from helpers import read_table

ROOT = Path(__file__).parents[2]


def run_elsewhere(folder, *arguments, path=()):
    """`-S` skips the .pth file through which this project is installed."""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([*map(str, path), sysconfig.get_path("purelib")])}
    command = [sys.executable, "-S", *map(str, arguments)]
    run = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stderr[-3000:]
    return run.stdout


@pytest.fixture(scope="module")
def archives(tmp_path_factory):
    folder = tmp_path_factory.mktemp("zips")
    subprocess.run([sys.executable, ROOT / "scripts/pack_bundles.py", folder], check=True)
    return folder


@pytest.mark.parametrize(("name", "data"), [(GLAUCOMA, "drawn_list"), (DRUSEN, "phantom_list")])
def test_a_packed_bundle_downloads_infers_trains_and_loads_on_its_own(tmp_path, request, archives, name, data):
    (archive,), data, root = archives.glob(f"{name}_v*.zip"), request.getfixturevalue(data), tmp_path / "zoo" / name
    run_elsewhere(tmp_path, "-c", "import importlib.util as u; assert not u.find_spec('eyebundles')")
    monai.bundle.download(name=name, url=archive.as_uri(), bundle_dir=root.parent, progress=False)
    for needed in (
        "LICENSE",
        "configs/logging.conf",
        "docs/README.md",
        "docs/data_license.txt",
        "docs/manual/reference/outputs.md",
    ):
        assert (root / needed).is_file()

    def run(configs, *settings):
        files = [str(root / f"configs/{config}.json") for config in configs]
        run_elsewhere(
            tmp_path, "-m", "monai.bundle", "run", f"--bundle_root={root}", f"--config_file={files}", *settings
        )

    run(["train", "finetune"], f"--dataset_dir={data}", "--output_dir=run", "--epochs=1", "--samples_per_epoch=4")
    run(["inference"], f"--dataset_dir={data / 'index.csv'}", "--output_dir=out", "--weights=run/model.pt")
    assert all(row["mask"] for row in read_table(tmp_path / "out/results.csv"))
    load = (
        f"import monai, torch; network = monai.bundle.load({name!r}, bundle_dir='zoo', device='cpu')\n"
        f"weights = torch.load('zoo/{name}/models/model.pt')\n"
        "torch.testing.assert_close(dict(network.state_dict()), weights, equal_nan=True)"
    )
    run_elsewhere(tmp_path, "-c", load, path=[root])


def test_the_wheel_runs_the_demo_and_says_where_its_bundles_lie(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    shutil.unpack_archive(next(tmp_path.glob("*.whl")), tmp_path / "site", "zip")
    assert "true volume" in run_elsewhere(tmp_path, "-m", "eyebundles", "demo", path=[tmp_path / "site"])
    assert (tmp_path / "eyebundles-demo/drusen/report.html").is_file()
    where = run_elsewhere(tmp_path, "-m", "eyebundles", "where", "drusen", path=[tmp_path / "site"])
    assert Path(where.strip()) == tmp_path / "site/eyebundles/bundles" / DRUSEN
