"""A folder's B-scans, and whether their names look like one complete volume."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from eyebundles.core.errors import InputError
from eyebundles.io.images import IMAGE_SUFFIXES
from eyebundles.io.inputs import Inputs


def stack_files(folder: Path) -> list[Path]:
    """The folder's own images, as a run with `stack` orders them."""
    stacks = {case["source"]: case.get("image") for case in Inputs(folder, IMAGE_SUFFIXES, stack=True).cases}
    if not (files := stacks.get(folder.resolve())):
        raise InputError("holds no B-scan images", folder)
    return files


def stack_doubts(paths: Sequence[Path]) -> list[str]:
    """Doubts about files in natural order, as a wrong count changes a volume. Two of one name are an error."""
    stems = [path.stem.casefold() for path in paths]
    repeated, count = Counter(stems).most_common(1)[0]
    if count > 1:
        raise InputError(f"the stack holds {repeated} in {count} formats; keep one file for each B-scan")
    numbers = [[int(digits) for digits in re.findall(r"\d+", stem)] for stem in stems]
    if len(paths) < 2 or not any(numbers):
        return []
    counters = [values for values in zip(*numbers, strict=False) if len(set(values)) > 1]
    if len({re.sub(r"\d+", "0", stem) for stem in stems}) > 1 or any(len(set(c)) < len(paths) for c in counters):
        return [f"the names from {paths[0].name} to {paths[-1].name} are not one numbered series: is this one volume?"]
    steps = [later - earlier for earlier, later in pairwise(counters[0])] if counters else [0]
    if max(steps) > min(steps):
        return [f"B-scans may be missing after {paths[steps.index(max(steps))].name}, which would lower the volume"]
    return []
