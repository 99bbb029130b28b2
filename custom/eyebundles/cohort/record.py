"""What a run was made with: `run.json`, and the part of it that decides whether a stored result still holds."""

import hashlib
import json
import platform
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from monai.transforms import Compose

from eyebundles.errors import reading

RECORD_NAME = "run.json"
FORMAT_VERSION = 1
LIBRARIES = ("eyebundles", "monai", "torch", "pytorch-ignite", "numpy", "scipy", "pillow", "nibabel", "pydicom")


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def file_digest(path: Path) -> str:
    content = hashlib.sha256()
    with reading(path), path.open("rb") as stream:
        while block := stream.read(1 << 20):
            content.update(block)
    return content.hexdigest()


@cache
def _code_digest() -> str:
    return digest([file_digest(path) for path in sorted(Path(__file__).parents[1].rglob("*.py"))])


def described(part: Any) -> Any:
    """A built part of a config as plain values, so that an override at any depth shows."""
    if isinstance(part, Compose):
        part = part.transforms
    if isinstance(part, Mapping):
        return {str(name): described(value) for name, value in part.items()}
    if isinstance(part, list | tuple):
        return [described(item) for item in part]
    if part is None or isinstance(part, str | int | float):
        return part
    if hasattr(part, "__qualname__") or not hasattr(part, "__dict__"):
        return getattr(part, "__qualname__", None) or str(part)
    public = {name: value for name, value in vars(part).items() if not name.startswith("_")}
    return {"type": type(part).__name__, **described(public)}


@dataclass(frozen=True)
class RunRecord:
    """`settings` are the built parts that shape a result."""

    bundle: str
    bundle_version: str
    weights_sha256: str
    settings: dict[str, Any]
    device: str
    corrects: str | None = None  # the name of the run that `measure` started from

    @classmethod
    def of(cls, bundle: str, version: str, weights: str | Path, settings: Mapping[str, Any], device: Any) -> RunRecord:
        return cls(bundle, version, file_digest(Path(str(weights))), described(settings), str(device))

    @property
    def model_version(self) -> str:
        """Other weights never pass for ours."""
        return f"{self.bundle_version}+{self.weights_sha256[:8]}"

    def recipe(self) -> dict[str, Any]:
        """All that changes a result by more than rounding. The code can change between versions, so it is hashed."""
        kept = {name: value for name, value in vars(self).items() if name != "device"}
        return kept | {"code_sha256": _code_digest()}

    def as_json(self) -> str:
        installed = {
            package.name.lower(): package.version for name in LIBRARIES for package in metadata.distributions(name=name)
        }
        versions = {"python": platform.python_version(), **installed}
        return json.dumps(
            {"format": FORMAT_VERSION, **self.recipe(), "device": self.device, "versions": versions}, indent=2
        )
