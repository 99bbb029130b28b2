"""Lists of labelled cases: reading them, splitting them by patient and weighting their rows."""

import hashlib
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from pathlib import Path

import torch
from torch.utils.data import Sampler

from eyebundles.core.case import Case
from eyebundles.core.distributed import from_first_rank, rank, world_size
from eyebundles.core.errors import InputError, reading
from eyebundles.io.columns import OTHER_DIAGNOSIS
from eyebundles.io.lists import (
    ANSWERS,
    SECTION,
    Row,
    choice,
    decathlon_rows,
    listed_path,
    listed_side,
    table_rows,
    warn,
    with_label_as,
)

Lists = str | Sequence[str] | Mapping[str, float]  # one name, several, or several with their shares of the samples


def read_lists(
    dataset_dir: str | Path | None,
    lists: Lists,
    *,
    files: Sequence[str],
    flags: Sequence[str] = (),
    sided: bool = False,
    read_row: Callable[[Row], Case] = lambda _: {},
    sections: str | Sequence[str] = ("training", "validation"),
) -> list[Case]:
    """The rows of lists under `dataset_dir`, with empty cells left out and `list` naming each row's origin.

    `image` and the label columns in `files` are paths relative to their list. `flags` are yes/no label columns, the
    first of which may be called `diagnosis`. With `sided`, `side` is read too, and `read_row` takes more.
    `sections` are a JSON list's.
    """
    if dataset_dir is None:
        return []
    cases: list[Case] = []
    for name in _shares(lists):
        path = Path(str(dataset_dir)) / name
        listed = []
        rows = _rows(path, [sections] if isinstance(sections, str) else sections, files[0])
        if not any(row.keys() & {*files, *flags, "diagnosis"} for _, row in rows):
            rows = [(place, with_label_as(files[0], row)) for place, row in rows]
        warn(path, _passed_over(rows, [*files, *flags, "diagnosis"]))
        for place, row in rows:
            with reading(place):
                side = listed_side(row) if sided else {}
                listed.append({**_parse_row(row, path, files, flags), **side, **read_row(row), "list": name})
        if not listed:
            raise InputError("has no rows", path)
        if not any(case.keys() & {*files, *flags} for case in listed):
            raise InputError(f"has no label; fill any of {', '.join([*files, *flags])}", path)
        cases += listed
    return cases


def _passed_over(rows: Sequence[tuple[str, Row]], labels: Sequence[str]) -> Iterator[str]:
    """A remark for each further column of labels that says what the columns which are read do not."""

    def said(cell: str) -> int | str:
        return ANSWERS.get(cell.lower(), cell)

    for column, heading in {"label": "label", OTHER_DIAGNOSIS: "diagnosis"}.items():
        for place, row in rows:
            is_label = column in row and (column == "label" or row[column].lower() in ANSWERS)
            if is_label and said(row[column]) not in [said(row[name]) for name in labels if name in row]:
                line = place.rpartition(", ")[2]
                yield f"{heading!r} is not read beside other labels, and differs from them in {line}"
                break


def _shares(lists: Lists) -> Mapping[str, float]:
    return lists if isinstance(lists, Mapping) else dict.fromkeys([lists] if isinstance(lists, str) else lists, 1.0)


def _rows(path: Path, sections: Sequence[str], label: str) -> list[tuple[str, Row]]:
    if path.suffix.lower() != ".json":
        return list(table_rows(path))

    def identities(row: Row) -> set[Path | str | None]:
        return {row.get("patient"), listed_path(row, "image", path).resolve()} - {None}

    items = decathlon_rows(path, list(dict.fromkeys([*sections, "test"])), label)
    rows = [(place, row) for place, row in items if row[SECTION] in sections]
    if not rows:
        raise InputError(f"has nothing under {' or '.join(sections)}; name another part with --sections", path)
    if "test" not in sections:
        tested = {identity for _, row in items if row[SECTION] == "test" for identity in identities(row)}
        if shared := next((place for place, row in rows if identities(row) & tested), None):
            raise InputError("this image or patient is under test too", shared)
    return rows


def _parse_row(row: Row, path: Path, files: Sequence[str], flags: Sequence[str]) -> Case:
    case: Case = {name: row[name] for name in ("bscans", SECTION) if name in row}
    for name in ["image", *(name for name in files if name in row)]:
        case[name] = listed_path(row, name, path)
        if not case[name].exists():
            raise InputError(f"{name} {row[name]} does not exist")
    for column, name in [*(("diagnosis", flag) for flag in flags[:1]), *zip(flags, flags, strict=True)]:
        if answer := choice(row, column, ANSWERS, "1 or 0, yes or no"):
            case[name] = answer[column]
    return {**case, "patient": row.get("patient", row["image"].replace("\\", "/")), "source": case["image"]}


def split_by_patient(cases: Sequence[Case], validation_share: float) -> dict[str, list[Case]]:
    """`training` and `validation` cases, split in an order that depends on the patients' names alone.

    Where a list has a validation section, the patients in it are held out in place of a share.
    """
    if not 0 <= validation_share < 1:
        raise InputError(f"validation_share is {validation_share}; it must be at least 0 and below 1")
    patients = sorted({case["patient"] for case in cases}, key=lambda name: hashlib.sha256(name.encode()).digest())
    held_out = {case["patient"] for case in cases if case.get(SECTION) == "validation"}
    held_out = held_out or set(patients[: min(round(validation_share * len(patients)), len(patients) - 1)])
    images = {case["image"].resolve() for case in cases if case["patient"] in held_out}
    held_out |= {case["patient"] for case in cases if case["image"].resolve() in images}  # one file, typed two ways
    if cases and held_out >= set(patients) and any(case.get(SECTION) != "validation" for case in cases):
        raise InputError("no patient is left for training: each is under validation, or shares an image with one")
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


def _require(cases: Sized) -> None:
    if not len(cases):
        raise InputError("there is nothing to train on; give the folder of index.csv with --dataset_dir")


class EpochSampler(Sampler[int]):
    """Draws every case once an epoch. Unlike torch's `RandomSampler`, it can be built before there is data."""

    def __init__(self, cases: Sized) -> None:
        self.cases = cases

    def __len__(self) -> int:
        return max(1, math.ceil(len(self.cases) / world_size()))

    def __iter__(self) -> Iterator[int]:
        _require(self.cases)
        order = from_first_rank(torch.randperm(len(self.cases)).tolist())
        return iter((order * world_size())[rank() :: world_size()][: len(self)])  # ranks need equally many


class ListSampler(Sampler[int]):
    """Draws `samples` cases an epoch by `sampling_weights`. Unlike torch's, it can be built before there is data."""

    def __init__(
        self,
        cases: Sequence[Case],
        list_shares: Lists,
        samples: int,
        *,
        flag: str = "",
        positive_share: float = 0.5,
    ) -> None:
        self.weights = sampling_weights(cases, _shares(list_shares), flag, positive_share)
        self.samples = math.ceil(samples / world_size())

    def __len__(self) -> int:
        return self.samples

    def __iter__(self) -> Iterator[int]:
        _require(self.weights)
        return iter(torch.multinomial(torch.tensor(self.weights), self.samples, replacement=True).tolist())
