import csv
import os
import socket
import subprocess
import sys

import numpy as np
import pydicom
import pytest
import torch
from ignite.engine import Events
from PIL import Image, ImageDraw, ImageFilter
from scipy import ndimage

from eyebundles.core.bundle import bundle_root
from eyebundles.fundus.types import Frame, Photograph
from eyebundles.oct.phantom import make_phantom
from eyebundles.oct.types import Scan


def ellipse(shape, centre, radii):
    rows, columns = np.indices(shape)
    return ((rows - centre[0]) / radii[0]) ** 2 + ((columns - centre[1]) / radii[1]) ** 2 <= 1


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


def drawn_eye(cdr=0.5, centre=(330, 250), shape=(600, 800), seed=0):
    """A drawn photograph with a tall disc, and its mask. The cup is narrower than it is tall, in proportion."""
    random = np.random.default_rng(seed)
    disc, cup = ellipse(shape, centre, (50, 44)), ellipse(shape, centre, (50 * cdr, 40 * cdr))
    pixels = np.select([cup[..., None], disc[..., None]], [(255, 225, 165), (235, 140, 80)], (165, 75, 40))
    picture = Image.fromarray(pixels.astype(np.uint8))
    for angle in np.radians([65, 100, 125, 180, 235, 260, 295]) + random.normal(0, 0.08, 7):
        radius = np.linspace(0, 300, 40)
        bent = angle - np.sin(angle) * radius / 400 + 0.05 * np.sin(radius / 17 + angle)
        points = np.c_[centre[1] - 10 + radius * np.cos(bent), centre[0] + radius * np.sin(bent)]
        ImageDraw.Draw(picture).line(points.ravel().tolist(), (140, 35, 25), 4)
    pixels = np.asarray(picture.filter(ImageFilter.GaussianBlur(1.3))) + random.normal(0, 2, (*shape, 3))
    field = ellipse(shape, np.divide(shape, 2), (shape[0] * 0.55,) * 2)
    return Image.fromarray((pixels * field[..., None]).clip(0, 255).astype(np.uint8)), disc.astype(np.uint8) + cup


def blank_photograph(shape):
    return Photograph(torch.zeros(3, *shape, dtype=torch.uint8), Frame(shape))


def blank_scan(layout):
    return Scan(np.zeros(layout.shape, np.uint8), layout)


def codes(findings):
    return [finding.code for finding in findings]


def save_dicom(path, pixels, bits=8, **attributes):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = pydicom.uid.OphthalmicPhotography8BitImageStorage
    dataset.set_pixel_data(pixels, "RGB", bits)
    dataset.update({"StudyInstanceUID": "1.2.826.0.1.7", "SeriesInstanceUID": "1.2.826.0.1.8", "Modality": "OP"})
    dataset.update(attributes)
    dataset.save_as(path, enforce_file_format=True)


def save_segments(path, segments, cropped=False):
    """As 3D Slicer's developer guide describes `.seg.nrrd`, with a layer for each (slices, rows, columns) segment."""
    layers, start = np.stack(list(segments.values()), -1).astype(np.uint8), (0, 0, 0)
    if cropped:
        (box,) = ndimage.find_objects(layers.max(-1))
        layers, start = layers[box], [axis.start for axis in box[::-1]]
    lines = ["NRRD0004", "type: unsigned char", "dimension: 4", "space: left-posterior-superior", "encoding: raw"]
    lines += [f"sizes: {' '.join(map(str, layers.shape[::-1]))}", "space directions: none (1,0,0) (0,1,0) (0,0,1)"]
    lines += ["kinds: list domain domain domain", f"space origin: ({','.join(map(str, start))})"]
    lines += [f"Segmentation_ReferenceImageExtentOffset:={' '.join(map(str, start))}"]
    for number, name in enumerate(segments):
        lines += [f"Segment{number}_{field}" for field in (f"Name:={name}", f"Layer:={number}", "LabelValue:=1")]
    path.write_bytes("\n".join([*lines, "", ""]).encode() + layers.tobytes())


def write_drawn_list(folder):
    """Eight drawn eyes and their index.csv. The first has a disc alone, and the second no mask."""
    rows = ["image,mask,disc,glaucoma"]
    for index, cdr in enumerate([0.3, 0.8] * 4):
        picture, mask = drawn_eye(cdr, (250 + 15 * index, 300), seed=index)
        picture.save(folder / f"{index}.jpg")
        Image.fromarray(np.uint8(255) * (mask > 0) if index == 0 else mask).save(folder / f"{index}.png")
        rows.append({0: "0.jpg,,0.png,", 1: "1.jpg,,,1"}.get(index, f"{index}.jpg,{index}.png,,{index % 2}"))
    (folder / "index.csv").write_text("\n".join(rows))
    return folder


def write_phantom_list(folder):
    """Four small volumes and their index.csv. Every second one has no ILM."""
    for index in range(4):
        phantom = make_phantom((3, 224, 384), (11.5, 3.9, 500), seed=index)
        phantom.save(folder / f"{index}.nii")
        np.savez(folder / f"{index}.npz", **dict(list(vars(phantom.surfaces).items())[index % 2 :]))
    (folder / "index.csv").write_text("image,surfaces\n" + "".join(f"{i}.nii,{i}.npz\n" for i in range(4)))
    return folder


def interrupt(trainer, epoch):
    """Run the trainer, and stop it as Ctrl-C would when that epoch starts."""

    def stop():
        raise KeyboardInterrupt

    trainer.add_event_handler(Events.EPOCH_STARTED(once=epoch), stop)
    with pytest.raises(KeyboardInterrupt):
        trainer.run()


def read_table(path):
    with path.open(newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def read_scores(folder):
    return {name: float(value) for name, value in csv.reader((folder / "metrics.csv").read_text().splitlines())}


def torchrun(*arguments):
    """Two processes on this computer, over gloo."""
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc_per_node=2", "--master_addr=127.0.0.1"]
    environment = {**os.environ, "CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
    command += [f"--master_port={free_port()}", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False, env=environment, timeout=600)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def monai_run(bundle, *configs, cwd=None, ranks=False, **settings):
    root = bundle_root(bundle)
    files = [str(root / "configs" / f"{config}.json") for config in configs]
    options = [f"--{name}={value}" for name, value in {"bundle_root": root, "config_file": files, **settings}.items()]
    command = [sys.executable, "-m", "monai.bundle", "run", *options]
    if ranks:
        return torchrun(*command[1:])
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
