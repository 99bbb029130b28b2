"""Data lists: reading them, splitting them by patient and weighting their rows."""

import csv
import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import torch
from torch.utils.data import Sampler

from eyebundles.case import Case
from eyebundles.errors import InputError, reading

ANSWERS = {"1": 1, "1.0": 1, "yes": 1, "true": 1, "0": 0, "0.0": 0, "no": 0, "false": 0}


def read_lists(
    dataset_dir: str | Path | None, lists: Iterable[str], *, files: Sequence[str], flags: Sequence[str] = ()
) -> list[Case]:
    """The rows of CSV lists under `dataset_dir`, with empty cells left out and `list` naming each row's origin.

    `image` and the label columns in `files` are paths relative to their list. `flags` are yes/no label columns.
    """
    if dataset_dir is None:
        return []
    return [{**row, "list": name} for name in lists for row in _read_list(Path(str(dataset_dir)) / name, files, flags)]


def _read_list(path: Path, files: Sequence[str], flags: Sequence[str]) -> list[Case]:
    cases = []
    with reading(path), path.open(newline="", encoding="utf-8-sig") as stream:
        reader = csv.reader(stream)
        header = [name.strip().lower() for name in next(reader, [])]
        if "image" not in header or not {*files, *flags} & set(header):
            labels = ", ".join([*files, *flags])
            raise InputError(f"needs comma-separated columns: image, and any of {labels}; found {header}")
        for cells in reader:
            place = f"{path}, line {reader.line_num}"
            if any(cell.strip() for cell in cells[len(header) :]):
                raise InputError("has more cells than the header; quote a name that holds a comma", place)
            if row := {name: cell.strip() for name, cell in zip(header, cells, strict=False) if cell.strip()}:
                with reading(place):
                    cases.append(_parse_row(row, path.parent, files, flags))
        if not cases:
            raise InputError("has no rows")
    return cases


def _parse_row(row: dict[str, str], folder: Path, files: Sequence[str], flags: Sequence[str]) -> Case:
    if "image" not in row:
        raise InputError("names no image")
    case: Case = {name: row[name] for name in ("bscans",) if name in row}
    case["patient"] = row.get("patient", row["image"].replace("\\", "/"))
    for name in {"image", *files} & row.keys():
        case[name] = folder / row[name].replace("\\", "/")
        if not case[name].is_file():
            raise InputError(f"{name} {row[name]} does not exist")
    for name in row.keys() & flags:
        if row[name].lower() not in ANSWERS:
            raise InputError(f"{name} is {row[name]!r}; use 1 or 0, yes or no, or leave it empty")
        case[name] = ANSWERS[row[name].lower()]
    return {**case, "source": case["image"]}


def split_by_patient(cases: Sequence[Case], validation_share: float) -> dict[str, list[Case]]:
    """`training` and `validation` cases, split in an order that depends on the patients' names alone."""
    if not 0 <= validation_share < 1:
        raise InputError(f"validation_share is {validation_share}; it must be at least 0 and below 1")
    patients = sorted({case["patient"] for case in cases}, key=lambda name: hashlib.sha256(name.encode()).digest())
    held_out = set(patients[: min(round(validation_share * len(patients)), len(patients) - 1)])
    return {
        "training": [case for case in cases if case["patient"] not in held_out],
        "validation": [case for case in cases if case["patient"] in held_out],
    }


def sampling_weights(
    cases: Sequence[Case], list_shares: Mapping[str, float], flag: str, positive_share: float
) -> list[float]:
    """Weights that draw from each list in its share and, within a list, `flag` at one prevalence.

    Equal prevalence stops a network from taking the camera for the disease.
    """
    list_sizes = Counter(case["list"] for case in cases)
    counts = Counter((case["list"], case.get(flag)) for case in cases)

    def weight(name: str, answer: int | None) -> float:
        plain = list_shares[name] / list_sizes[name]
        if answer is None or not (counts[name, 0] and counts[name, 1]):
            return plain
        share = positive_share if answer else 1 - positive_share
        return plain * share * (counts[name, 0] + counts[name, 1]) / counts[name, answer]

    return [weight(case["list"], case.get(flag)) for case in cases]


class ListSampler(Sampler[int]):
    """Draws `samples` cases an epoch by `sampling_weights`. Unlike torch's, it can be built before there is data."""

    def __init__(
        self,
        cases: Sequence[Case],
        list_shares: Mapping[str, float],
        samples: int,
        *,
        flag: str = "",
        positive_share: float = 0.5,
    ) -> None:
        self.weights = sampling_weights(cases, list_shares, flag, positive_share)
        self.samples = samples

    def __len__(self) -> int:
        return self.samples

    def __iter__(self) -> Iterator[int]:
        if not self.weights:
            raise InputError("there is nothing to train on; give the folder of index.csv with --dataset_dir")
        return iter(torch.multinomial(torch.tensor(self.weights), self.samples, replacement=True).tolist())
