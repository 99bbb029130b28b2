"""Reading what `eyebundles.export` wrote, as a module that the inferers take for the network itself."""

import io
import json
import os
import threading
import zipfile
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, Self

import torch
from torch import Tensor, nn

from eyebundles.core.errors import InputError

NOTES = "eyebundles.json"  # the name of the extra file in a .pt2, and the key of the metadata in a .onnx
FOREIGN = "does not say how to frame images for it; write the export with `eyebundles export`"


def import_extra(name: str) -> ModuleType:
    """ONNX Runtime reports its use to Microsoft unless it is told not to before it starts."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        return import_module(name)
    except ModuleNotFoundError:
        raise InputError(f'ONNX needs {name}; install the export extra: pip install -e ".[export]"') from None


class ExportedNetwork(nn.Module):
    """Runs in float32, from any number of threads. A subclass opens one format, and gives its `notes`."""

    def __init__(self, notes: str | bytes) -> None:
        super().__init__()
        self.notes = json.loads(notes)
        self.input_shape = self.notes["input_shape"]  # None is free
        fit = self.notes["calibration"]
        self.calibration = None if fit is None else torch.tensor([torch.nan if x is None else x for x in fit])
        self.marker = nn.Buffer(torch.empty(0))  # its device is the network's

    def compute(self, images: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, images: Tensor) -> Tensor:
        self.check_precision("bfloat16" if torch.is_autocast_enabled(images.device.type) else "float32")
        shape = self.input_shape
        if any(fixed not in (None, size) for fixed, size in zip(shape, images.shape, strict=True)):
            raise InputError(f"the export takes {tuple(shape[1:])}, not {tuple(images.shape[1:])}", code="bad_config")
        return self.compute(images.as_subclass(Tensor).contiguous())

    def check_precision(self, precision: str) -> None:
        if precision == "bfloat16":
            raise InputError("an export runs in float32; for bfloat16, use the model.pt", code="bad_config")

    def to(self, device: Any, **_: Any) -> Self:  # type: ignore[override]
        """The graph has settled its own layout."""
        if torch.empty(0, device=device).device != self.marker.device:
            self.move(device)
        return super().to(device)

    def move(self, device: Any) -> None:
        raise NotImplementedError


class TorchProgram(ExportedNetwork):
    loading = threading.Lock()  # torch has one deserializer for the process

    def __init__(self, content: bytes) -> None:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:  # first, as torch may unpickle parts of a foreign file
            if not (name := next((name for name in archive.namelist() if name.endswith(f"/extra/{NOTES}")), None)):
                raise InputError(FOREIGN)
            if archive.testzip():
                raise InputError("is damaged; export it again")
            super().__init__(archive.read(name))
        with self.loading:
            self.program = torch.export.load(io.BytesIO(content))
        self.graph = self.program.module().forward  # as a submodule, it would refuse `eval`

    def move(self, device: Any) -> None:
        """The graph names its device too, which moving its weights would not change."""
        from torch.export.passes import move_to_device_pass

        self.graph = move_to_device_pass(self.program, device).module().forward

    def compute(self, images: Tensor) -> Tensor:
        return self.graph(images)


class OnnxSession(ExportedNetwork):
    """ONNX Runtime fixes a session's threads, so there is one for each number that torch allows a caller."""

    def __init__(self, content: bytes) -> None:
        session = _session(content, 1)
        if not (notes := session.get_modelmeta().custom_metadata_map.get(NOTES)):
            raise InputError(FOREIGN)
        super().__init__(notes)
        self.content, self.sessions, self.lock = content, {1: session}, threading.Lock()

    def move(self, device: Any) -> None:
        raise InputError(f"an ONNX export runs on the CPU; for {device}, use the model.pt or a .pt2 export")

    def compute(self, images: Tensor) -> Tensor:
        with self.lock:
            if (threads := torch.get_num_threads()) not in self.sessions:
                self.sessions[threads] = _session(self.content, threads)
        try:
            return torch.from_numpy(self.sessions[threads].run(None, {"images": images.numpy()})[0])
        except Exception as error:  # the pipeline knows torch's type of error, and not ONNX Runtime's
            raise RuntimeError(str(error)) from error


def _session(content: bytes, threads: int) -> Any:
    runtime = import_extra("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # it raises its errors too
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # torch needs the cores between runs
    return runtime.InferenceSession(content, options, providers=["CPUExecutionProvider"])


FORMATS: dict[str, type[ExportedNetwork]] = {".pt2": TorchProgram, ".onnx": OnnxSession}


def export_format(path: str | Path) -> type[ExportedNetwork] | None:
    return FORMATS.get(Path(str(path)).suffix.lower())
