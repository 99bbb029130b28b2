"""Both bundles in real MONAI Label servers, through the HTTP API."""

import io
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import nibabel
import numpy as np
import pytest
import SimpleITK
import torch
from PIL import Image, ImageFilter

import eyebundles
from eyebundles.core.bundle import BUNDLES, bundle_root
from eyebundles.core.digests import file_digest
from eyebundles.oct.phantom import make_phantom
from helpers import drawn_eye, free_port

SCRIPTS = Path(__file__).parents[3] / "scripts"
ENVIRONMENT = Path(os.environ.get("EYEBUNDLES_LABEL_ENV") or SCRIPTS.parent / ".venv-label")
MEASURES = {"glaucoma": ("eye", "vertical_cdr"), "drusen": ("scan", "drusen_volume_mm3")}
NAMES = {"glaucoma": {"rim": 1, "cup": 2}, "drusen": {"retina": 1, "rpe": 2, "drusen": 3}}
pytestmark = [
    pytest.mark.skipif(not ENVIRONMENT.is_dir(), reason="needs: python3 scripts/label_server.py --install"),
    pytest.mark.parametrize("task", BUNDLES),
]


def write_studies(folder):
    """For each bundle: one image to correct, a clear one and a vague one; and a picture of nothing."""
    folder.mkdir()
    eye, scan = drawn_eye()[0], make_phantom((3, 256, 384), (11.5, 3.9, 500))
    for name, image in (("eye", eye), ("clear-eye", eye), ("vague-eye", eye.filter(ImageFilter.GaussianBlur(5)))):
        image.save(folder / f"{name}.JPG", quality=95, dpi=(300, 300))
    affine = np.array([[0, -0.5, 0, 3], [0.0039, 0, 0, -2], [0, 0, 0.0115, 1], [0, 0, 0, 1]])
    noise = np.random.default_rng(0).normal(0, 45, scan.voxels.shape)
    for name, voxels in (("scan", scan.voxels), ("clear-scan", scan.voxels), ("vague-scan", scan.voxels + noise)):
        nibabel.save(nibabel.Nifti1Image(voxels.transpose(1, 0, 2), affine), folder / f"{name}.nii.gz")
    Image.new("RGB", (400, 300)).save(folder / "nothing.png")
    return folder


@contextmanager
def serving(command, log, **environment):
    port, environment = free_port(), {**os.environ, "HF_HUB_OFFLINE": "1", **environment}
    with log.open("w") as stream:
        options = {"stdout": stream, "stderr": stream, "env": environment, "cwd": log.parent, "start_new_session": True}
        server = subprocess.Popen([*command, f"--port={port}"], **options)
    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False) as client:
            for _ in range(240):
                assert server.poll() is None, log.read_text()[-3000:]
                with suppress(httpx.ConnectError):
                    client.get("/info/").raise_for_status()
                    break
                time.sleep(0.5)
            yield client
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    studies = write_studies(tmp_path_factory.mktemp("ours") / "my studies")
    with serving(
        [sys.executable, SCRIPTS / "label_server.py", studies], studies.parent / "log", TMPDIR=str(studies.parent)
    ) as client:
        yield client, studies


@pytest.fixture(scope="module")
def stock(tmp_path_factory):
    """The stock app on the packed bundles, without this project installed."""
    folder = tmp_path_factory.mktemp("stock")
    shutil.copytree(ENVIRONMENT / "monailabel/sample-apps/monaibundle", folder / "app")
    subprocess.run([sys.executable, SCRIPTS / "pack_bundles.py", folder], check=True)
    for archive in folder.glob("*.zip"):
        zipfile.ZipFile(archive).extractall(folder / "app/model")
    for config in folder.glob("app/model/*/configs/finetune.json"):  # this app has no option for a shorter epoch
        config.write_text(json.dumps(json.loads(config.read_text()) | {"samples_per_epoch": 48}))
    command = [ENVIRONMENT / "bin/python", "-m", "monailabel.main", "start_server", "--host=127.0.0.1", "--app=app"]
    command += [f"--studies={write_studies(folder / 'studies')}", "--conf", "models", ",".join(BUNDLES.values())]
    command += ["--conf", "zoo_source", "ngc", "--conf", "sam2", "false"]
    environment = {
        "PATH": f"{ENVIRONMENT / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": "",
        "MONAI_LABEL_DATASTORE_FILE_EXT": '["*.JPG", "*.png", "*.nii.gz"]',
    }
    with serving(command, folder / "log", **environment) as client:
        yield client, folder / "studies"


def infer(client, model, image, output, **params):
    return client.post(
        f"/infer/{model}", params={"image": image, "output": output}, data={"params": json.dumps(params)}
    )


def fetch_mask(client, model, image, folder, **params):
    answer = infer(client, model, image, "image", **params).raise_for_status()
    path = folder / answer.headers["content-disposition"].split('"')[1]
    path.write_bytes(answer.content)
    return path


def train(client, model, **settings):
    client.post(f"/train/{model}", json={"max_epochs": 1, **settings}).raise_for_status()
    for _ in range(600):
        time.sleep(0.5)
        if (state := client.get("/train/").json())["status"] in ("DONE", "ERROR"):
            break
    assert state["status"] == "DONE", "\n".join(state["details"][-25:])


def save_label(client, image, path, **params):
    files = {"label": (path.name, io.BytesIO(path.read_bytes()))}
    client.put(
        "/datastore/label", params={"image": image, "tag": "final"}, files=files, data={"params": json.dumps(params)}
    ).raise_for_status()


def assert_answers_as_the_command_line(client, studies, task, model, folder):
    image, measure = MEASURES[task]
    (expected,) = getattr(eyebundles, task)(next(studies.glob(f"{image}.*")), folder / "out", progress=False)
    answer = infer(client, model, image, "json").raise_for_status().json()
    assert (answer["status"], answer["label_names"]) == (expected.status, NAMES[task])
    assert answer[measure] == pytest.approx(getattr(expected, measure), rel=0.02)  # the stock app does not fold layers
    path = fetch_mask(client, model, image, folder)
    assert path.suffix == expected.mask.suffix
    found, wanted = SimpleITK.ReadImage(path), SimpleITK.ReadImage(expected.mask)
    for fact in ("GetSize", "GetSpacing", "GetOrigin", "GetDirection"):
        assert getattr(found, fact)() == pytest.approx(getattr(wanted, fact)(), abs=1e-5), fact
    labels, truth = map(SimpleITK.GetArrayFromImage, (found, wanted))
    assert np.count_nonzero(labels != truth) < 0.02 * np.count_nonzero(truth)


def test_our_app_answers_as_the_command_line(ours, task, tmp_path):
    assert_answers_as_the_command_line(*ours, task, task, tmp_path)
    assert infer(ours[0], task, MEASURES[task][0], "json", side="OS").json()["side"] == "left"


def test_what_cannot_be_measured_is_answered_with_the_reason(ours, task):
    answer = infer(ours[0], task, "nothing", "json").raise_for_status().json()
    assert (answer["status"], MEASURES[task][1] in answer) == ("failed", False)
    assert "blank" in answer["message"] or "no retina" in answer["message"]
    for output in ({}, {"output": "image"}):
        upload = {"file": ("upload.png", (ours[1] / "nothing.png").read_bytes())}
        refusal = ours[0].post(f"/infer/{task}", params=output, files=upload)
        assert (refusal.status_code, refusal.json()["detail"]) == (422, answer["message"])
    assert not list(ours[1].parent.glob("*.png"))  # the server's temporary folder


def test_another_site_cannot_call(ours, task):
    for header in ({"origin": "http://other.invalid"}, {"host": "other.invalid"}):
        assert ours[0].post(f"/infer/{task}", params={"image": "eye"}, headers=header).status_code == 403


def test_the_next_sample_is_the_least_certain(ours, task):
    sample = ours[0].post(f"/activelearning/least_certain_{task}").raise_for_status().json()
    assert sample["id"] == f"vague-{MEASURES[task][0]}"


def test_a_corrected_label_trains_new_weights_beside_the_shipped_ones(ours, task, tmp_path):
    (client, studies), image = ours, MEASURES[task][0]
    shipped = bundle_root(BUNDLES[task]) / "models/model.pt"
    digest, before = file_digest(shipped), infer(client, task, image, "json").json()
    path = fetch_mask(client, task, image, tmp_path, result_extension=".nrrd")  # as 3D Slicer asks
    mask = SimpleITK.ReadImage(path)
    assert mask.GetSpacing() == pytest.approx(SimpleITK.ReadImage(next(studies.glob(f"{image}.*"))).GetSpacing())
    segments = [{"name": name, "idx": index} for index, name in enumerate(client.get("/info/").json()["labels"], 1)]
    numbers = {NAMES[task][segment["name"]]: segment["idx"] for segment in segments if segment["name"] in NAMES[task]}
    mask = SimpleITK.GrayscaleDilate(mask, [1, 0, 0][: mask.GetDimension()])
    SimpleITK.WriteImage(SimpleITK.ChangeLabel(mask, numbers), path)  # Slicer numbers both models' segments in one run
    save_label(client, image, path, label_info=segments)
    train(client, task, samples_per_epoch=32)
    trained = studies / f".eyebundles-label/model/{task}.pt"
    after = infer(client, task, image, "json").json()
    assert (before["model_version"][-8:], after["model_version"][-8:]) == (digest[:8], file_digest(trained)[:8])
    assert after[MEASURES[task][1]] == pytest.approx(before[MEASURES[task][1]], rel=0.3)
    assert file_digest(shipped) == digest != file_digest(trained)
    assert not re.findall(r".*(?:\wWarning|Traceback).*", (studies.parent / "log").read_text())


def test_the_stock_app_infers_and_fine_tunes_its_copy(stock, task, tmp_path):
    (client, studies), model, (image, measure) = stock, BUNDLES[task], MEASURES[task]
    assert_answers_as_the_command_line(client, studies, task, model, tmp_path)
    before = infer(client, model, image, "json").json()
    save_label(client, image, fetch_mask(client, model, image, tmp_path))
    train(client, model, val_split=0)
    shipped, copy = (
        torch.load(root / "models/model.pt") for root in (bundle_root(model), studies.parent / "app/model" / model)
    )
    changes = [(copy[name] - shipped[name]).abs().max() for name in shipped if name.endswith("weight")]
    assert 0 < max(changes) < 0.1
    assert infer(client, model, image, "json").json()[measure] == pytest.approx(before[measure], rel=0.3)
