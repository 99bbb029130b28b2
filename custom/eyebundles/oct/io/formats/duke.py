"""The MATLAB files of Farsiu et al. (2014), which hold a volume and its lines, and no spacing."""

from pathlib import Path

import numpy as np
from scipy.io import loadmat, whosmat

from eyebundles.core.errors import InputError
from eyebundles.oct.inference.surfaces import Surfaces
from eyebundles.oct.io.layout import Layout, StoredScan


def duke_shape(path: Path, name: str) -> tuple[int, ...]:
    """The shape of a three-dimensional variable, without reading it."""
    shapes = {variable: shape for variable, shape, _ in whosmat(path)}
    if len(shapes.get(name, ())) != 3:
        raise InputError(f"not a Duke file: it needs a three-dimensional {name}, and holds {shapes}")
    return shapes[name]


def open_duke(path: Path) -> list[StoredScan]:
    """`images` is (rows, A-scans, B-scans)."""

    def voxels(bscans: slice) -> np.ndarray:
        return np.moveaxis(loadmat(path, variable_names=["images"])["images"], -1, 0)[bscans]

    rows, ascans, count = duke_shape(path, "images")
    return [StoredScan.of(Layout((count, rows, ascans)), voxels)]


def read_duke_lines(path: Path) -> Surfaces:
    """`layerMaps` is (B-scans, A-scans, 3): the ILM, the inner RPE and BM, NaN where unlabelled.

    We take its rows to count from 1, as MATLAB's do.
    """
    if duke_shape(path, "layerMaps")[2] != 3:
        raise InputError("not a Duke file: layerMaps must hold three lines")
    return Surfaces(*np.moveaxis(loadmat(path, variable_names=["layerMaps"])["layerMaps"], -1, 0).astype("f4") - 1)
