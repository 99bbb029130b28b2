import csv
import subprocess
import sys

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from eyebundles.bundle import bundle_root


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


def read_table(path):
    with path.open(newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def read_scores(folder):
    return {name: float(value) for name, value in csv.reader((folder / "metrics.csv").read_text().splitlines())}


def monai_run(bundle, *configs, cwd=None, **settings):
    root = bundle_root(bundle)
    files = [str(root / "configs" / f"{config}.json") for config in configs]
    options = [f"--{name}={value}" for name, value in {"bundle_root": root, "config_file": files, **settings}.items()]
    command = [sys.executable, "-m", "monai.bundle", "run", *options]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
