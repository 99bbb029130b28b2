"""The files of a photograph's result. Each is written at `stem` plus its suffix, if the result has an outline."""

from pathlib import Path

import numpy as np

from eyebundles.fundus.measures.disc import ANGLES_DEG
from eyebundles.fundus.types import GlaucomaPrediction
from eyebundles.io.images import save_labels


def write_mask(result: GlaucomaPrediction, stem: Path) -> Path | None:
    if result.mask is None:
        return None
    save_labels(path := Path(f"{stem}.png"), result.mask)
    return path


def write_rim_profile(result: GlaucomaPrediction, stem: Path) -> Path | None:
    if (profile := result.rim_profile) is None:
        return None
    header = ",".join(["angle_deg", *profile._fields])
    lines = [f"{angle:g},{rim:g},{disc:g}" for angle, rim, disc in np.column_stack([ANGLES_DEG, *profile]).tolist()]
    (path := Path(f"{stem}.csv")).write_text("\n".join([header, *lines, ""]))
    return path


def write_overlay(result: GlaucomaPrediction, stem: Path) -> Path | None:
    if result.mask is None:
        return None
    result.plot().save(path := Path(f"{stem}.jpg"), quality=90)
    return path
