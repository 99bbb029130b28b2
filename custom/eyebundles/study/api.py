"""The Python interface: thin, typed fronts on the bundles' inference configs."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from eyebundles.core.bundle import DRUSEN, GLAUCOMA, import_monai, run_configs
from eyebundles.core.errors import InputError
from eyebundles.core.settings import PathLike, Precision, check_precision


@dataclass(frozen=True, kw_only=True)
class Result:
    """One row of `results.csv`, with absolute paths. What could not be measured is None."""

    source: Path
    status: Literal["ok", "review", "failed"]
    message: str
    mask: Path | None
    overlay: Path | None = None
    dicom: Path | None = None
    model_version: str
    outlines: Literal["automatic", "corrected"] | None
    device: str | None
    own_columns: dict[str, str | None] = field(hash=False)  # from the list


@dataclass(frozen=True, kw_only=True)
class GlaucomaResult(Result):
    glaucoma_probability: float | None
    vertical_cdr: float | None
    disc_height_px: int | None
    cup_height_px: int | None
    horizontal_cdr: float | None
    area_cdr: float | None
    refer: bool | None
    referral_threshold: float | None
    side: Literal["right", "left"] | None
    side_source: Literal["list", "header", "image"] | None
    disc_width_px: int | None
    cup_width_px: int | None
    disc_area_px: int | None
    cup_area_px: int | None
    disc_x_px: float | None
    disc_y_px: float | None
    cup_x_px: float | None
    cup_y_px: float | None
    rim_to_disc_ratio: float | None
    thinnest_rim_deg: int | None
    rim_inferior_px: float | None
    rim_superior_px: float | None
    rim_nasal_px: float | None
    rim_temporal_px: float | None
    isnt_holds: bool | None
    patient: str | None
    cdr_asymmetry: float | None
    rim_profile: Path | None


@dataclass(frozen=True, kw_only=True)
class DrusenResult(Result):
    drusen_volume_mm3: float | None
    drusen_ascan_share: float | None
    retina_ascan_share: float | None
    bscans: int | None
    ascan_spacing_um: float | None
    depth_spacing_um: float | None
    bscan_spacing_um: float | None
    drusen_cube_root_volume_mm: float | None
    drusen_area_mm2: float | None
    drusen_square_root_area_mm: float | None
    drusen_max_height_um: float | None
    drusen_mean_height_um: float | None
    drusen_count: int | None
    small_drusen_count: int | None
    medium_drusen_count: int | None
    large_drusen_count: int | None
    thickness_um: float | None
    central_thickness_um: float | None
    circle_3mm_drusen_volume_mm3: float | None
    circle_3mm_drusen_area_mm2: float | None
    circle_3mm_covered_share: float | None
    circle_5mm_drusen_volume_mm3: float | None
    circle_5mm_drusen_area_mm2: float | None
    circle_5mm_covered_share: float | None
    fovea_ascan: float | None
    fovea_bscan: float | None
    fovea_source: Literal["scan", "given"] | None
    side: Literal["right", "left"] | None
    first_bscan: Literal["superior", "inferior"] | None
    patient: str | None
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
    """
    import_monai()
    from eyebundles.oct.measures.placement import given_placement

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
    """
    import_monai()
    from eyebundles.study.stored import StoredRun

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
    import_monai()
    from eyebundles.core.runtime import checked_device

    check_precision(settings["precision"])
    settings |= {"dataset_dir": _paths(paths), "output_dir": _paths(output)[0]}
    if weights is not None:
        settings["weights"] = Path(weights)
    if device is not None:
        settings["device"] = checked_device(device)
    return run_configs(bundle, "inference", **settings).get_parsed_content("results").rows
