"""SHA-256 of files and of plain values."""

import hashlib
import json
from pathlib import Path

from eyebundles.core.errors import reading


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def file_digest(path: Path) -> str:
    with reading(path), path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
