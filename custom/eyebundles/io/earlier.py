"""Making room for a run's files without losing those that lie there."""

import itertools
import logging
from collections.abc import Iterable
from pathlib import Path

logger = logging.getLogger(__name__)


def keep_as_earlier(paths: Iterable[Path]) -> None:
    """Renames those that exist to NAME-earlier-N, with one N for all."""
    paths = list(paths)
    for number in itertools.count(1):
        names = {path: _with_tag(path, f"-earlier-{number}") for path in paths}
        if not any(name.exists() for name in names.values()):
            break
    if kept := [path.rename(name).name for path, name in names.items() if path.exists()]:
        logger.info("Earlier files in %s are kept as %s", paths[0].parent, ", ".join(kept))


def _with_tag(path: Path, tag: str) -> Path:
    stem, dot, suffixes = path.name.partition(".")
    return path.with_name(f"{stem}{tag}{dot}{suffixes}")
