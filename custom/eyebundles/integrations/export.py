"""Writing a model's network, with its description and calibration, for torch.export or ONNX."""

import copy
import io
import json
import logging
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.export import Dim, ExportedProgram

from eyebundles.core.bundle import GLAUCOMA
from eyebundles.core.errors import InputError
from eyebundles.core.exports import FORMATS, NOTES, OnnxSession, export_format, import_extra
from eyebundles.core.model import Model
from eyebundles.core.settings import PathLike
from eyebundles.core.weights import Description

type Shape = list[int | None]  # None is free
EXAMPLE = (2, 0, 256, 384)  # for the free axes. They differ and exceed 1, or torch would fix them


def export(model: Model[Any], path: PathLike) -> Path:
    """Write one file that `load` and `--weights` take in place of a `model.pt`, and that other programs can run.

    Args:
        model: a `GlaucomaModel` or a `DrusenModel`. Its overlays and settings are not stored.
        path: a new file: `.pt2` for `torch.export`, or `.onnx`, which needs the `export` extra.

    Raises:
        InputError: the file exists or has another suffix, or torch cannot export the network.

    >>> from tempfile import TemporaryDirectory
    >>> from skimage.data import retina
    >>> from eyebundles import GlaucomaModel
    >>> with TemporaryDirectory() as folder:
    ...     model = GlaucomaModel.load(export(GlaucomaModel.load(), f"{folder}/glaucoma.pt2"))
    >>> round(model.predict(retina()).vertical_cdr, 1)
    0.5
    """
    if (kind := export_format(path := Path(path))) is None:
        raise InputError(f"an export's name ends in {' or '.join(FORMATS)}", path)
    if path.exists():
        raise InputError("exists already; remove it, or give another name", path)
    if model.weights.exported:
        raise InputError("is an export already; give the model.pt", model.weights.path)
    for name in ("onnxruntime", "onnx", "onnxscript") if kind is OnnxSession else ():
        import_extra(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    shape = _input_shape(model.weights.description)
    serialise = _as_onnx if kind is OnnxSession else _as_pt2
    try:
        with _quietly():
            content = serialise(_traced(model.network, shape), _notes(model, shape))
    except RuntimeError as error:
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"torch cannot export {type(model.network).__name__}: {reason}") from error
    file = path.open("xb")
    try:
        with file:
            file.write(content)
    except BaseException:  # a part would stand in the way of the next try
        path.unlink()
        raise
    return path


def _input_shape(description: Description) -> Shape:
    """The sides are fixed only where the framing fixes them."""
    if description.bundle == GLAUCOMA:
        return [None, 3, *[description.settings.get("view_px")] * 2]
    return [None, 1, *map(description.settings["grid"].get, ("rows", "columns"))]


def _notes(model: Model[Any], shape: Shape) -> str:
    fit = getattr(model.network, "calibration", None)
    notes = {
        "description": model.weights.description.as_json(),
        "calibration": None if fit is None else [None if math.isnan(value) else value for value in fit.tolist()],
        "input_shape": shape,
        "exported_from": model.model_version,
    }
    return json.dumps(notes)


def _traced(network: nn.Module, shape: Shape) -> ExportedProgram:
    plain = copy.deepcopy(network).cpu().eval().requires_grad_(False)
    plain.to(memory_format=torch.contiguous_format)
    example = torch.zeros([size or usual for size, usual in zip(shape, EXAMPLE, strict=True)])
    free = {axis: Dim.DYNAMIC for axis, size in enumerate(shape) if size is None}
    program = torch.export.export(plain, (example,), dynamic_shapes=[free])
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # it names the user's folders
    return program


def _as_pt2(program: ExportedProgram, notes: str) -> bytes:
    program.example_inputs = None  # they would be pickled, and have torch refuse sizes that only change a layout
    torch.export.save(program, file := io.BytesIO(), extra_files={NOTES: notes})
    return file.getvalue()


def _as_onnx(program: ExportedProgram, notes: str) -> bytes:
    converted: Any = torch.onnx.export(program, input_names=["images"], output_names=["logits"], verbose=False)
    converted.model.metadata_props[NOTES] = notes
    return converted.model_proto.SerializeToString()


@contextmanager
def _quietly() -> Iterator[None]:
    """Torch logs each of torchvision's operators that it lacks, and warns of its own deprecated calls."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            yield
    finally:
        logger.setLevel(level)
