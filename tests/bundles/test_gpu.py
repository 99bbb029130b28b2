"""The GPU's path. Without one, torch's meta device stands in: it holds no values, so a step that reads any fails."""

from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest
import torch
from ignite.engine import Events

from eyebundles.core.bundle import DRUSEN, GLAUCOMA, run_configs
from eyebundles.fundus.training.camera import RandCamerad
from eyebundles.oct.inference.inferer import SurfaceInferer
from eyebundles.oct.networks.multidecoder import DrusenNet
from eyebundles.training.acceleration import can_compile, loader_workers

CUDA = pytest.param("cuda", marks=pytest.mark.cuda)
RECIPES = {
    "glaucoma": (GLAUCOMA, [], {"encoder_weights": False, "batch_size": 4}),
    "glaucoma fine-tuning": (GLAUCOMA, ["finetune"], {"batch_size": 4}),
    "glaucoma paper": (GLAUCOMA, ["paper/recipe"], {"width": 8, "retina_px": 96}),
    "drusen": (DRUSEN, [], {"batch_size": 4}),
    "drusen paper": (DRUSEN, ["paper/recipe"], {"width": 4, "rows": 64, "columns": 32, "batch_size": 2}),
}
STEPS = 4


@pytest.fixture
def build(tmp_path, drawn_list, phantom_list):
    """A trainer that stops after STEPS. Every photograph has a mask, so the network need not find a disc."""
    rows = "".join(f"{drawn_list / f'{n}.jpg'},{drawn_list / f'{n}.png'},{n % 2}\n" for n in range(2, 8))
    (tmp_path / "index.csv").write_text(f"image,mask,glaucoma\n{rows}")

    def build(recipe, device, **own):
        bundle, overlays, settings = RECIPES[recipe]
        settings = settings | {"device": device, "validation_share": 0, "train#handlers": [], "compile": False} | own
        settings |= {"dataset_dir": tmp_path} if bundle == GLAUCOMA else {"dataset_dir": phantom_list}
        trainer = run_configs(bundle, "train", *overlays, **settings, run=["@load_weights"]).get_parsed_content(
            "train#trainer"
        )
        trainer.add_event_handler(Events.ITERATION_COMPLETED(once=STEPS), trainer.terminate)
        return trainer

    return build


def losses_of(trainer):
    steps = []
    trainer.add_event_handler(Events.ITERATION_COMPLETED, lambda: steps.append(trainer.state.output))
    torch.manual_seed(0)
    trainer.run()
    assert len(steps) == STEPS
    return torch.stack([loss for step in steps for loss in step.values()])


@pytest.fixture
def device(request, monkeypatch):
    if request.param == "meta":
        monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # it knows no meta device
    return request.param


@pytest.mark.filterwarnings("ignore:.*copying from a non-meta parameter")
@pytest.mark.parametrize("device", ["meta", CUDA], indirect=True)
@pytest.mark.parametrize("recipe", RECIPES)
def test_no_step_waits_for_the_device(build, monkeypatch, recipe, device):
    monkeypatch.setattr(RandCamerad, "_compress", lambda _, image: image)  # JPEG is the host's work
    trainer = build(recipe, device)
    if device == "cuda":  # the first steps choose algorithms
        trainer.add_event_handler(Events.ITERATION_STARTED(once=3), torch.cuda.set_sync_debug_mode, "error")
    try:
        assert losses_of(trainer).device.type == device
    finally:
        if device == "cuda":
            torch.cuda.set_sync_debug_mode("default")
    assert {state["exp_avg"].device.type for state in trainer.optimizer.state.values()} == {device}


def test_no_augmentation_shrinks_further_than_cuda_can(build, monkeypatch):
    """Its antialiasing runs out of shared memory beyond a factor of about 90."""
    factors, interpolate = [], torch.nn.functional.interpolate

    def noting(image, size, **options):
        factors.append(image.shape[-1] / size[-1])
        return interpolate(image, size, **options)

    monkeypatch.setattr(torch.nn.functional, "interpolate", noting)
    next(iter(build("glaucoma", "cpu", batch_size=32).data_loader))
    assert 30 < max(factors) < 60


@pytest.mark.parametrize("device", ["meta"], indirect=True)
def test_surfaces_are_extracted_on_the_device_and_fetched_once(monkeypatch, device):
    fetched = []
    monkeypatch.setattr(torch.Tensor, "cpu", lambda tensor: fetched.append(tensor.shape) or torch.zeros(tensor.shape))
    SurfaceInferer(bscans_per_batch=2)([torch.zeros(1, 5, 64, 32)], DrusenNet().to(device).eval())
    assert fetched == [(5, 10, 32)]


@pytest.mark.parametrize("device", ["cpu", CUDA])
@pytest.mark.parametrize("recipe", ["glaucoma paper", "drusen", "drusen paper"])  # these draw no dropout
def test_bfloat16_training_follows_float32_on_the_cpu(build, recipe, device):
    same_draws = {"loader_workers": 0} if RECIPES[recipe][0] == DRUSEN else {}
    exact = losses_of(build(recipe, "cpu", precision="float32"))
    fast = losses_of(build(recipe, device, precision="bfloat16", **same_draws))
    assert not fast.cpu().equal(exact)
    torch.testing.assert_close(fast.cpu(), exact, rtol=0.03, atol=0.01)


@pytest.mark.parametrize("device", ["cpu", CUDA])
def test_a_compiled_network_takes_the_same_multi_adaptive_steps(build, monkeypatch, device):
    if not can_compile(device):  # traces both passes as the compiler does, and makes no kernels
        monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="aot_eager"))
    settings = {"precision": "float32", "learning_rate": 1e-3}
    eager, compiled = (losses_of(build("glaucoma paper", device, compile=on, **settings)) for on in (False, True))
    torch.testing.assert_close(compiled, eager, rtol=0.01, atol=1e-3)


@pytest.mark.cuda
@pytest.mark.parametrize("recipe", ["glaucoma", "glaucoma paper"])
def test_augmentation_on_the_gpu_equals_the_cpus(build, recipe):
    on_cpu, on_gpu = (next(iter(build(recipe, device).data_loader)) for device in ("cpu", "cuda"))
    for name in ("image", "label"):
        assert on_gpu[name].is_cuda
        assert (on_gpu[name].cpu() - on_cpu[name]).abs().mean() < 0.01


def test_loader_processes_draw_new_patches_in_each_worker_and_epoch(build):
    loader = build("drusen", "cpu", loader_workers=2, samples_per_epoch=8).data_loader
    patches = np.concatenate([batch["image"] for _ in range(2) for batch in loader])
    assert len(np.unique(patches, axis=0)) == 16


def test_a_gpu_gets_loader_processes_and_a_cpu_none(monkeypatch):
    monkeypatch.setattr("os.process_cpu_count", lambda: 16)
    assert (loader_workers("cpu"), loader_workers("cuda:1")) == (0, 8)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "4")
    assert loader_workers("cuda") == 3
