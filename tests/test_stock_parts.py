"""MONAI's own parts in `inference.json`."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
import torch
from monai.data import MetaTensor
from monai.engines import SupervisedEvaluator
from monai.networks.nets import UNet
from monai.transforms import LoadImage, Zoom
from PIL import Image

from eyebundles import DrusenModel, GlaucomaModel, InputError, make_phantom
from eyebundles.core.bundle import DRUSEN, GLAUCOMA, run_configs
from eyebundles.core.tensors import INVERTED
from eyebundles.oct.phantom import Dome
from helpers import dice, drawn_eye, monai_run, read_table

PRE, POST = "+preprocessing#transforms", "+postprocessing#transforms"


def part(name, keys="image", **arguments):
    return {"_target_": name, "keys": keys, **arguments}


def overlay(entries):
    Path("overlay.json").write_text(json.dumps(entries))
    return Path("overlay.json")


def model(kind, entries):
    return kind.load(precision="float32", overlays=[overlay(entries)])


@pytest.fixture(autouse=True)
def working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def eye(tmp_path_factory, photograph):
    """Not square, and stored on its side."""
    exif, path = Image.Exif(), tmp_path_factory.mktemp("eye") / "a.png"
    exif[0x0112] = 6
    photograph.crop((0, 100, 1411, 1300)).reduce(2).rotate(90, expand=True).save(path, exif=exif)
    result = GlaucomaModel.load(precision="float32").predict(path)
    assert (result.status, result.side) == ("ok", "left")
    return result


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    path = tmp_path_factory.mktemp("scan") / "a.nii"
    make_phantom((3, 256, 384), (11.5, 3.9, 300), domes=[Dome(900, 200, 450, 80)]).save(path)
    return DrusenModel.load(precision="float32").predict(path)


def assert_same_eye(found, eye, overlap=0.995):
    assert (found.status, found.side) == ("ok", "left"), found.message
    assert dice(found.mask > 0, eye.mask > 0) > overlap
    assert found.vertical_cdr == pytest.approx(eye.vertical_cdr, abs=2 * (1 - overlap))


def assert_same_scan(found, scan, error_px=0.01):
    assert found.status == scan.status, found.message
    assert np.nanmean(np.abs(found.surfaces.rpe - scan.surfaces.rpe)) < error_px
    assert found.drusen_volume_mm3 == pytest.approx(scan.drusen_volume_mm3, rel=error_px / 3)


def test_transforms_see_channel_first_metatensors(eye, scan):
    seen = []

    def look(key):
        return lambda data: seen.append(data[key]) or data

    for kind, result in ((GlaucomaModel, eye), (DrusenModel, scan)):
        kind.load(**{PRE: [look("image")], POST: [look("pred")]}).predict(result.source)
    assert all(isinstance(tensor, MetaTensor) and tensor.dtype == torch.float32 for tensor in seen)
    assert [(len(tensor), tensor.ndim) for tensor in seen] == [(3, 3), (3, 3), (1, 4), (3, 3)]
    assert all(image.min() >= 0 and 0.5 < image.max() <= 1 for image in seen[::2])


@pytest.mark.parametrize("step", [part("AdjustContrastd", gamma=1.2), part("ScaleIntensityd", maxv=0.8)])
def test_an_intensity_transform_has_an_effect(eye, scan, step):
    found = model(GlaucomaModel, {PRE: [step]}).predict(eye.source)
    assert_same_eye(found, eye, 0.96)
    assert found.glaucoma_probability != eye.glaucoma_probability
    found = model(DrusenModel, {PRE: [step]}).predict(scan.source)
    assert_same_scan(found, scan, 0.6)
    assert found.drusen_volume_mm3 != scan.drusen_volume_mm3


LOAD = [
    part("LoadImaged"),
    part("EnsureChannelFirstd"),
    part("ScaleIntensityRanged", a_min=0, a_max=255, b_min=0, b_max=1),
]


@pytest.mark.parametrize("steps", [[LOAD[0], "@reader"], LOAD[:1], LOAD], ids=["before ours", "alone", "as usual"])
def test_the_stock_reader_gives_the_same_result(eye, scan, steps):
    assert_same_eye(model(GlaucomaModel, {"preprocessing#transforms": steps}).predict(eye.source), eye)
    assert_same_scan(model(DrusenModel, {"preprocessing#transforms": steps}).predict(scan.source), scan, 0.05)


MOVES = {
    "Flipd": [{"spatial_axis": 1}, {"spatial_axis": 0}],
    "Rotate90d": [{"k": 2}],
    "Rotated": [{"angle": 0.2, "padding_mode": "zeros"}],
    "Affined": [{"translate_params": [20, -30], "scale_params": [1.1, 1.1], "padding_mode": "zeros"}],
    "Resized": [{"spatial_size": [480, 520]}],
    "Zoomd": [{"zoom": 0.8, "padding_mode": "constant"}],
    "Spacingd": [{"pixdim": [1.3, 1.3]}],
    "SpatialPadd": [{"spatial_size": [720, 760]}],
    "BorderPadd": [{"spatial_border": [40, 0, 60, 0]}],
    "DivisiblePadd": [{"k": 128}],
    "SpatialCropd": [{"roi_start": [40, 20], "roi_end": [600, 640]}],
    "CenterSpatialCropd": [{"roi_size": [520, 680]}],
    "CropForegroundd": [{"source_key": "image", "margin": 30, "allow_smaller": False}],
    "ResizeWithPadOrCropd": [{"spatial_size": [520, 760]}],
}


@pytest.mark.parametrize("name", INVERTED)
def test_a_move_of_a_photograph_is_undone(eye, name):
    for arguments in MOVES[name]:
        found = model(GlaucomaModel, {PRE: [part(name, **arguments)]}).predict(eye.source)
        assert_same_eye(found, eye, 0.96)
        assert (found.disc_x_px, found.disc_y_px) == pytest.approx((eye.disc_x_px, eye.disc_y_px), abs=1.2)


@pytest.mark.parametrize(
    "step",
    [
        part("Flipd", spatial_axis=[0, 2]),
        part("Resized", spatial_size=[-1, 280, 224], mode="trilinear"),
        part("BorderPadd", spatial_border=[0, 0, 32, 0, 0, 0]),
    ],
)
def test_a_move_of_a_scan_is_undone(scan, step):
    assert_same_scan(model(DrusenModel, {PRE: [step]}).predict(scan.source), scan, 0.5)


def test_what_is_cropped_from_a_scan_is_not_measured(scan):
    found = model(DrusenModel, {PRE: [part("SpatialCropd", roi_start=[1, 0, 96], roi_end=[3, 999, 999])]}).predict(
        scan.source
    )
    assert (found.status, found.retina_ascan_share) == ("review", pytest.approx(1 / 3, abs=0.02))
    assert np.nanmean(np.abs(found.surfaces.rpe - scan.surfaces.rpe)) < 0.5


@pytest.mark.parametrize(
    ("entries", "reason"),
    [
        ({PRE: [part("Transposed", indices=[0, 2, 1])]}, "Transposed moves pixels"),
        ({PRE: [part("RandFlipd", prob=1)]}, "RandFlipd moves pixels"),
        ({"preprocessing#transforms": [*LOAD, part("Flipd"), "@reader"]}, "must come after"),
        ({POST: [part("Flipd", "pred")]}, "leave Flipd out"),
        (
            {"inferer": {"_target_": "SimpleInferer"}, "preprocesing": {"_target_": "Compose"}},
            "did you mean preprocessing",
        ),
        ({PRE: [part("Flipd")], POST: [part("Invertd", "pred", transform="@preprocessing")]}, "leave Invertd out"),
    ],
)
def test_a_move_that_cannot_be_undone_is_refused(entries, reason):
    with pytest.raises(InputError, match=reason):
        model(GlaucomaModel, entries)


@pytest.mark.parametrize(
    "entries",
    [
        {PRE: [part("Flipd"), part("ToTensord", track_meta=False)]},
        {PRE: [part("Flipd", spatial_axis=-1), part("ToNumpyd"), part("EnsureTyped")]},
        {PRE: [part("Lambdad", func="$lambda image: image.flip(-1)")]},
        {PRE: [part("ToNumpyd")]},
        {PRE: [part("ScaleIntensityd", maxv=255)]},
        {POST: [part("ToNumpyd", "pred")]},
    ],
)
def test_a_pipeline_that_loses_the_place_or_the_scale_gives_no_number(eye, scan, entries):
    for kind, result in ((GlaucomaModel, eye), (DrusenModel, scan)):
        assert [found.code for found in model(kind, entries).predict(result.source).findings] == ["bad_config"]


SOFTMAX, LARGEST = part("Activationsd", "pred", softmax=True), part("KeepLargestConnectedComponentd", "pred")


@pytest.mark.parametrize(
    ("steps", "overlap"),
    [
        ([SOFTMAX], 0.999),
        ([part("Activationsd", "pred", sigmoid=True)], 0.999),
        ([LARGEST], 0.97),
        ([SOFTMAX, part("AsDiscreted", "pred", argmax=True), LARGEST], 0.98),
        ([part("KeepLargestConnectedComponentd", "mask"), part("FillHolesd", "mask", applied_labels=[2])], 0.999),
    ],
)
def test_stock_postprocessing_works_first_and_last(eye, steps, overlap):
    assert_same_eye(model(GlaucomaModel, {POST: steps}).predict(eye.source), eye, overlap)
    if steps[0]["keys"] == "pred":
        ours = [
            {"_target_": f"eyebundles.fundus.inference.transforms.{name}"} for name in ("DrawMaskd", "MeasureDiscd")
        ]
        assert_same_eye(
            model(GlaucomaModel, {"postprocessing#transforms": steps + ours}).predict(eye.source), eye, overlap
        )


def test_what_is_appended_to_postprocessing_is_measured(eye, scan):
    without_cup = part("MapLabelValued", "mask", orig_labels=[2], target_labels=[1])
    found = model(GlaucomaModel, {POST: [without_cup]}).predict(eye.source)
    assert (found.vertical_cdr, found.mask.max(), [doubt.code for doubt in found.findings]) == (0, 1, ["no_cup"])
    found = model(DrusenModel, {POST: [part("ShiftIntensityd", "pred", offset=2)]}).predict(scan.source)
    assert np.nanmean(found.surfaces.bm - scan.surfaces.bm) == pytest.approx(2 * 3.872 / 3.9, abs=0.01)
    assert model(DrusenModel, {POST: [SOFTMAX]}).predict(scan.source).findings[0].code == "bad_config"


def sliding(*size):
    return {"inferer": {"_target_": "SlidingWindowInferer", "roi_size": size, "sw_batch_size": 4}}


def test_a_stock_inferer_runs_on_our_views(eye, scan):
    for entries in ({"inferer": {"_target_": "SimpleInferer"}}, sliding(192, 192)):
        found = model(GlaucomaModel, entries).predict(eye.source)
        assert found.measures() == pytest.approx(eye.measures(), abs=1e-3)
    patches = {"_target_": "PatchInferer", "splitter": {"_target_": "SlidingWindowSplitter", "patch_size": [96, 96]}}
    for entries in (sliding(160, 160), {"inferer": patches}):
        found = model(GlaucomaModel, entries).predict(eye.source)
        assert (found.findings[0].code, found.glaucoma_probability) == ("other_view", None)
    assert_same_scan(model(DrusenModel, {"inferer": {"_target_": "SimpleInferer"}}).predict(scan.source), scan)
    found = model(DrusenModel, sliding(-1, 128)).predict(scan.source)
    assert_same_scan(found, scan, 0.5)
    assert found.drusen_volume_mm3 != scan.drusen_volume_mm3


def test_a_stock_network_with_plain_weights_gives_a_row():
    spec = {"spatial_dims": 2, "in_channels": 3, "out_channels": 3, "channels": [4, 4], "strides": [2], "norm": None}
    torch.save(UNet(**spec).state_dict(), "unet.pt")
    with pytest.raises(InputError, match="network_def in an overlay"):
        GlaucomaModel.load("unet.pt")
    loaded = GlaucomaModel.load("unet.pt", overlays=overlay({"network_def": {"_target_": "UNet", **spec}}))

    def brightness(_, views, __):
        green = views[0][:, 1:2]
        return 60 * torch.cat([0 * green, green - 0.43, 2 * green - 1.15], 1)

    loaded.network.register_forward_hook(brightness)
    found = loaded.predict(drawn_eye(0.6)[0])
    assert (found.vertical_cdr, found.glaucoma_probability) == (pytest.approx(0.6, abs=0.06), None)


@pytest.fixture
def folder():
    Path("in").mkdir()
    for number, cdr in enumerate([0.65, 0.5, 0.8]):
        drawn_eye(cdr, shape=(600 + 20 * number, 800))[0].save(f"in/{number}.png", compress_level=1)
    Path("in/3.jpg").write_text("no photograph")
    Image.new("RGB", (800, 600), (165, 75, 40)).save("in/4.jpg")
    return Path("in")


def run(source, entries, bundle=GLAUCOMA, **settings):
    settings = {"dataset_dir": source, "output_dir": Path("out"), "progress": False} | settings
    parts = run_configs(bundle, "inference", overlay(entries), **settings).get_parsed_content
    return parts("results").rows, parts("evaluator")


def assert_whole_table(rows):
    assert [row["source"].stem for row in rows] == list("01234")
    assert [row["vertical_cdr"] for row in rows[:3]] == pytest.approx([0.65, 0.5, 0.8], abs=0.07)
    assert [row["disc_y_px"] for row in rows[:3]] == pytest.approx([330] * 3, abs=2)
    assert [row["finding_codes"] for row in rows[3:]] == ["unreadable", "no_disc"]


STOCK_EVALUATOR = {
    "_target_": "SupervisedEvaluator",
    **{"device": "@device", "val_data_loader": "@dataloader", "val_handlers": "@handlers"},
    **{name: f"@{name}" for name in ("network", "inferer", "postprocessing")},
}


@pytest.mark.parametrize("entries", [{"evaluator#_target_": "SupervisedEvaluator"}, {"evaluator": STOCK_EVALUATOR}])
def test_the_stock_evaluator_writes_and_resumes_the_table(folder, scan, entries):
    for _ in range(2):
        rows, evaluator = run(folder, entries | {"batch_size": 2})
        assert type(evaluator) is SupervisedEvaluator
        assert_whole_table(rows)
    ((row,), _) = run(scan.source, entries, DRUSEN, precision="float32", output_dir=Path("scans"))
    assert row["drusen_volume_mm3"] == pytest.approx(scan.drusen_volume_mm3, rel=1e-3)


def test_shuffling_changes_the_order_of_work_and_not_of_the_table(folder):
    torch.manual_seed(0)
    assert_whole_table(run(folder, {"dataloader#shuffle": True, "batch_size": 2})[0])
    stems = [
        json.loads(line)["stem"][0] for line in Path("out/eyebundles-journal/journal.jsonl").read_text().split("\n")[1:]
    ]
    assert stems != sorted(stems)
    with pytest.raises(InputError, match="drop_last"):
        run(folder, {"dataloader#drop_last": True, "batch_size": 2})


def test_loader_workers_read_in_other_processes(folder):
    note = "$lambda image: __import__('pathlib').Path(f'pid-{__import__(\"os\").getpid()}').touch() or image"
    entries = {
        "dataloader#num_workers": 1,
        "dataloader#multiprocessing_context": "fork",
        PRE: [part("Lambdad", func=note)],
    }
    with pytest.warns(DeprecationWarning, match="fork"):
        assert_whole_table(run(folder, entries)[0])
    (pid,) = Path().glob("pid-*")
    assert pid.name != f"pid-{os.getpid()}"


@pytest.mark.parametrize("collate", ["list", "monai.data.list_data_collate", "monai.data.pad_list_data_collate"])
def test_a_stock_collate_fn_and_prepare_batch_make_the_batch(folder, collate):
    batches = []

    def prepare(batch, device, non_blocking):
        batches.append(batch["image"])
        return batch["image"].to(device), None

    entries = {"dataloader#collate_fn": f"${collate}"}
    assert_whole_table(run(folder, entries)[0])
    parts = run_configs(GLAUCOMA, "inference", overlay(entries), dataset_dir=folder, output_dir=Path("b"), run=[])
    parts["evaluator#prepare_batch"] = prepare
    parts.get_parsed_content("evaluator").run()
    assert max(map(len, batches)) == (4 if "pad" in collate else 1)
    assert all(batch.max() <= 1 for batch in batches)


@pytest.mark.parametrize(("amp", "precision"), [(True, "bfloat16"), (False, "float32")])
def test_amp_chooses_the_precision(folder, amp, precision):
    (by_amp,), _ = run(folder / "0.png", {"evaluator#amp": amp})
    assert json.loads(Path("out/run.json").read_text())["precision"] == precision
    (named,), _ = run(folder / "0.png", {}, precision=precision, output_dir=Path("named"))
    assert by_amp["glaucoma_probability"] == named["glaucoma_probability"]
    with pytest.raises(InputError, match="give one of them"):
        run(folder, {"evaluator#amp": not amp}, precision=precision)


def test_the_evaluators_device_is_where_the_network_runs(folder):
    with pytest.raises(InputError, match="not available"):
        run(folder, {"evaluator#device": "cuda:99"})
    rows, evaluator = run(folder / "0.png", {"evaluator#device": "meta"})
    assert (next(evaluator.folded.parameters()).device.type, rows[0]["status"]) == ("meta", "failed")


def test_monai_runs_an_overlay_that_appends_a_flip(eye):
    path = overlay({PRE: [part("Flipd", spatial_axis=1)]}).resolve().with_suffix("")
    done = monai_run(GLAUCOMA, "inference", str(path), dataset_dir=eye.source, output_dir="out")
    assert done.returncode == 0, done.stderr
    (row,) = read_table(Path("out/results.csv"))
    assert (row["status"], row["side"]) == ("ok", "left")
    assert dice(np.asarray(Image.open(Path("out", row["mask"]))) > 0, eye.mask > 0) > 0.98


def test_a_turn_a_crop_or_a_filter_that_spoils_the_result_is_not_ok(eye, scan):
    found = model(GlaucomaModel, {PRE: [part("Rotate90d")]}).predict(eye.source)
    assert (found.findings[0].code, found.glaucoma_probability) == ("other_view", None)
    crop = part("SpatialCropd", roi_start=[0, 0], roi_end=[round(eye.disc_y_px + eye.disc_height_px / 3), 999])
    for steps in ([crop], [crop, part("SpatialPadd", spatial_size=[700, 700])]):
        assert "disc_cut_off" in [
            found.code for found in model(GlaucomaModel, {PRE: steps}).predict(eye.source).findings
        ]
    found = model(DrusenModel, {POST: [part("GaussianSmoothd", "pred", sigma=[0, 2])]}).predict(scan.source)
    assert "lines_moved" in [doubt.code for doubt in found.findings]
    assert_same_scan(
        model(DrusenModel, {POST: [part("MedianSmoothd", "pred", radius=[0, 2])]}).predict(scan.source), scan, 0.3
    )


def test_what_a_stock_reader_gave_is_taken_only_as_it_was_read(scan):
    image, loaded = LoadImage(ensure_channel_first=True)(scan.source), DrusenModel.load(precision="float32")
    assert_same_scan(loaded.predict(image[0]), scan)
    assert "Zoom has moved" in loaded.predict(Zoom([1, 1.3, 1])(image)[0]).message


def test_a_cache_dataset_and_the_stock_prepare_batch_fit(folder):
    folder.joinpath("3.jpg").unlink()
    entries = {"dataset#_target_": "CacheDataset", "evaluator#prepare_batch": "$monai.engines.default_prepare_batch"}
    rows, _ = run(folder, entries | {"evaluator#decollate": True})
    assert [row["vertical_cdr"] for row in rows[:3]] == pytest.approx([0.65, 0.5, 0.8], abs=0.07)


def test_parts_that_would_go_round_the_model_are_refused(folder):
    with pytest.raises(InputError, match="top-level inferer"):
        run(folder, {"evaluator#inferer": {"_target_": "SimpleInferer"}})
    state = GlaucomaModel.load().network.state_dict()
    torch.save(state | {"classify.2.bias": state["classify.2.bias"] + 1}, "other.pt")
    loader = {"_target_": "CheckpointLoader", "load_path": "other.pt", "load_dict": {"model": "@network"}}
    with pytest.raises(InputError, match="changed the network's weights"):
        run(folder, {"+handlers": [loader]})
