"""A whole study from Python: thin, typed fronts on the bundles' configs."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import torch

from eyebundles.core.bundle import DRUSEN, GLAUCOMA, run_configs
from eyebundles.core.errors import InputError
from eyebundles.core.findings import Status
from eyebundles.core.model import model_settings
from eyebundles.core.settings import PathLike, Precision
from eyebundles.fundus.types import GlaucomaMeasures
from eyebundles.oct.measures.placement import given_placement
from eyebundles.oct.types import DrusenMeasures
from eyebundles.study.stored import StoredRun


@dataclass(frozen=True, kw_only=True)
class Result:
    """One row of `results.csv`, with absolute paths. What could not be measured is None."""

    source: Path
    status: Status
    message: str
    finding_codes: str | None
    note_codes: str | None
    patient: str | None
    mask: Path | None
    overlay: Path | None = None
    dicom: Path | None = None
    model_version: str
    outlines: Literal["automatic", "corrected"] | None
    own_columns: dict[str, str | None] = field(hash=False)  # from the list


@dataclass(frozen=True, kw_only=True)
class GlaucomaResult(GlaucomaMeasures, Result):
    """A row of the table that `glaucoma` writes."""

    cdr_asymmetry: float | None
    rim_profile: Path | None


@dataclass(frozen=True, kw_only=True)
class DrusenResult(DrusenMeasures, Result):
    """A row of the table that `drusen` writes."""

    surfaces: Path | None
    single_drusen: Path | None
    regions: Path | None
    scan_in_file: int | None
    bscan_sheet: Path | None = None


def glaucoma(
    paths: PathLike | Iterable[PathLike],
    output: PathLike,
    *,
    weights: PathLike | None = None,
    device: str | None = None,
    precision: Precision = "auto",
    overlays: bool = True,
    dicom: bool = False,
    progress: bool = True,
) -> list[GlaucomaResult]:
    """Analyse whole colour fundus photographs, given as files, folders or lists, and write under `output`.

    A photograph that cannot be analysed gives a `failed` result; a missing or empty folder raises InputError.

    >>> from tempfile import mkdtemp
    >>> from PIL import Image
    >>> from skimage.data import retina
    >>> folder = Path(mkdtemp())
    >>> Image.fromarray(retina()).save(folder / "eye.png")
    >>> (eye,) = glaucoma(folder, folder / "out", progress=False)
    >>> eye.source.name, eye.status, eye.mask.exists()
    ('eye.png', 'ok', True)
    """
    settings = {"precision": precision, "overlays": overlays, "dicom": dicom, "progress": progress}
    return [GlaucomaResult(**row) for row in _infer(GLAUCOMA, paths, output, weights, device, **settings)]


def drusen(
    paths: PathLike | Iterable[PathLike],
    output: PathLike,
    *,
    stack: bool = False,
    spacing: float | Sequence[float] | None = None,
    side: str | None = None,
    first_bscan: str | None = None,
    fovea: Sequence[float] | None = None,
    weights: PathLike | None = None,
    device: str | None = None,
    precision: Precision = "auto",
    overlays: bool = True,
    dicom: bool = False,
    progress: bool = True,
) -> list[DrusenResult]:
    """Analyse OCT scans, given as files, folders or lists, and write the results under `output`.

    With `stack`, the images of each folder are one volume. `spacing` is (A-scan, depth, B-scan) in µm, or the depth
    alone, and goes before the files' own. `side` (right or left), `first_bscan` (superior or inferior) and `fovea`
    (A-scan, B-scan) place the ETDRS grid on every scan whose list does not. Errors are as for `glaucoma`.

    >>> from tempfile import mkdtemp
    >>> from eyebundles import make_phantom
    >>> folder = Path(mkdtemp())
    >>> make_phantom((3, 256, 384), (11.5, 3.9, 500)).save(folder / "scan.nii")
    >>> [(scan.bscans, scan.surfaces.suffix) for scan in drusen(folder, folder / "out", progress=False)]
    [(3, '.npz')]
    """
    if spacing is not None:
        spacing = [float(value) for value in (spacing if isinstance(spacing, Iterable) else [spacing])]
    settings = {"stack": stack, "spacing": spacing, "precision": precision, "overlays": overlays, "progress": progress}
    settings["dicom"] = dicom
    placement = given_placement(side, first_bscan, fovea)  # checked here, as MONAI would evaluate some texts
    settings |= {name: list(value) if name == "fovea" else value for name, value in placement.items()}
    return [DrusenResult(**row) for row in _infer(DRUSEN, paths, output, weights, device, **settings)]


def measure(
    run: PathLike,
    output: PathLike,
    *,
    corrections: PathLike | Iterable[PathLike] = (),
    overlays: bool = True,
    progress: bool = True,
) -> list[GlaucomaResult] | list[DrusenResult]:
    """The table of the finished `run` again, with every row whose mask or surfaces were corrected measured anew.

    Corrections are made in the run's own files, or given as files, folders or lists.

    >>> from tempfile import mkdtemp
    >>> import numpy as np
    >>> from eyebundles import make_phantom
    >>> folder, phantom = Path(mkdtemp()), make_phantom((3, 256, 384), (11.5, 3.9, 500))
    >>> phantom.save(folder / "scan.nii")
    >>> (scan,) = drusen(folder, folder / "run", progress=False)
    >>> np.savez(scan.surfaces, **vars(phantom.surfaces))
    >>> measure(folder / "run", folder / "graded", progress=False)[0].outlines
    'corrected'
    """
    (run,), (output,) = _paths(run), _paths(output)
    bundle = StoredRun(run).record.bundle
    if bundle not in (GLAUCOMA, DRUSEN):
        raise InputError(f"holds results of an unknown bundle, {bundle}", run)
    settings = {"dataset_dir": run, "output_dir": output, "corrections": _paths(corrections)}
    parser = run_configs(bundle, "inference", "measure", **settings, overlays=overlays, progress=progress)
    rows = parser.get_parsed_content("results").rows
    return [GlaucomaResult(**row) for row in rows] if bundle == GLAUCOMA else [DrusenResult(**row) for row in rows]


def _paths(paths: PathLike | Iterable[PathLike]) -> list[Path]:
    paths = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if "" in paths:  # Path("") would be the working folder
        raise InputError("a path is empty")
    return [Path(path) for path in paths]


def _infer(
    bundle: str,
    paths: PathLike | Iterable[PathLike],
    output: PathLike,
    weights: PathLike | None,
    device: str | None,
    **settings: Any,
) -> list[dict[str, Any]]:
    settings |= model_settings(weights, device, settings["precision"])
    settings |= {"dataset_dir": _paths(paths), "output_dir": _paths(output)[0]}
    with torch.random.fork_rng(devices=[]):  # a network starts from random weights
        return run_configs(bundle, "inference", **settings).get_parsed_content("results").rows
