"""Both bundles on inputs that need no download."""

import filecmp
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from PIL import Image
from skimage.data import retina

from eyebundles.io.earlier import keep_as_earlier
from eyebundles.oct.phantom import make_phantom
from eyebundles.study.api import Result, drusen, glaucoma


def run_demo(output: Path, **options: Any) -> list[Result]:
    """Analyse scikit-image's CC0 photograph of a normal eye and a synthetic OCT phantom, and print the results."""
    inputs = output / "inputs"
    inputs.mkdir(parents=True, exist_ok=True)
    photograph, scan, phantom = inputs / "cc0-retina.png", inputs / "synthetic-phantom.nii.gz", make_phantom()
    _place(photograph, lambda path: Image.fromarray(retina()).save(path, compress_level=1))
    _place(scan, phantom.save)

    (eye,) = glaucoma(photograph, output / "glaucoma", **options)
    (volume,) = drusen(scan, output / "drusen", **options)
    print("\nFor research, not for diagnosis.")
    _report(
        "Photograph of a normal eye",
        eye,
        "vertical CDR {vertical_cdr:.2f}, glaucoma probability {glaucoma_probability:.2f}",
    )
    _report(
        "Synthetic OCT phantom",
        volume,
        f"drusen {{drusen_volume_mm3:.4f}} mm3 (true volume {phantom.drusen_volume_mm3:.4f})",
    )
    return [eye, volume]


def _place(path: Path, save: Callable[[Path], None]) -> None:
    """A file there that differs from ours is kept under another name."""
    with TemporaryDirectory(prefix=".", dir=path.parent) as folder:
        save(draft := Path(folder) / path.name)
        if not (path.is_file() and filecmp.cmp(draft, path, shallow=False)):
            keep_as_earlier([path])
            draft.replace(path)


def _report(title: str, result: Result, measures: str) -> None:
    print(f"{title}: {result.message if result.status == 'failed' else measures.format(**vars(result))}")
    if result.overlay is not None:
        print(f"  {result.overlay}")
