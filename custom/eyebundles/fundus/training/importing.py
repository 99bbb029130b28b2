"""Data lists for REFUGE and DRISHTI-GS, from the folders that their owners publish."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from eyebundles.core.case import Case
from eyebundles.core.errors import InputError, reading
from eyebundles.io.cells import write_cells
from eyebundles.io.lists import ANSWERS, choice

REFUGE_PARTS = {"g": "training", "n": "training", "V": "validation", "T": "test"}


class _Tree:
    """The files under a folder, by name. Archives nest their folders in various ways, so names are what counts."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.paths: dict[str, list[Path]] = defaultdict(list)
        for path in sorted(folder.rglob("*.*")):
            if "illustration" not in str(path.relative_to(folder)).lower():  # REFUGE's photographs, drawn on
                self.paths[path.name].append(path)

    def find(self, name: str) -> Path | None:
        if len(found := self.paths.get(name, [])) > 1:
            raise InputError(f"{name} is there twice: {found[0]} and {found[1]}")
        return found[0] if found else None

    def matching(self, pattern: str) -> list[Path]:
        return [path for name in self.paths if re.fullmatch(pattern, name) and (path := self.find(name))]

    def sheet_rows(self, name_column: str) -> Iterator[tuple[Path, dict[str, str]]]:
        """The rows of every workbook that has `name_column`, below the header that holds it."""
        from openpyxl import load_workbook  # the `train` extra

        for path in (path for name, paths in self.paths.items() if re.fullmatch(r"\w.*\.xlsx", name) for path in paths):
            with reading(path):
                sheet = load_workbook(path, data_only=True).worksheets[0]
            header: list[str] = []
            for values in sheet.iter_rows(values_only=True):
                cells = ["" if value is None else str(value).strip(" '") for value in values]
                row = {name: cell for name, cell in zip(header, cells, strict=False) if cell}
                if name_column in row:
                    yield path, row
                elif name_column in cells:
                    header = cells


def _diagnosis(path: Path, row: dict[str, str], columns: Sequence[str]) -> Case:
    cells = {"glaucoma": row[name]} if (name := next((name for name in columns if name in row), None)) else {}
    with reading(path):
        return choice(cells, "glaucoma", ANSWERS, "1 or 0")


def _refuge(tree: _Tree) -> Iterator[tuple[str, Case]]:
    labels: dict[str, Case] = defaultdict(dict)
    for path, row in tree.sheet_rows("ImgName"):
        labels[row["ImgName"]] |= _diagnosis(path, row, ["Glaucoma Label", "Label(Glaucoma=1)"])
    for image in tree.matching(r"[gnVT]\d{4}\.jpg"):
        letter = image.name[0]
        label: Case = {"glaucoma": int(letter == "g")} if letter in "gn" else labels[image.name]
        case = {"image": image, "mask": tree.find(f"{image.stem}.bmp"), "glaucoma": None, **label}
        yield f"refuge-{REFUGE_PARTS[letter]}", case


def _drishti(tree: _Tree) -> Iterator[tuple[str, Case]]:
    labels: dict[str, Case] = defaultdict(dict)
    for path, row in tree.sheet_rows("Drishti-GS File"):
        labels[row["Drishti-GS File"]] |= _diagnosis(path, row, ["Total"])
        if "Patient ID" in row:
            labels[row["Drishti-GS File"]]["patient"] = f"drishti-{row['Patient ID']}"
    for image in tree.matching(r"drishtiGS_\d{3}\.png"):
        part = next((name for up in image.parents if (name := up.name.lower()) in ("training", "test")), None)
        if part is None:
            raise InputError("lies in neither a Training nor a Test folder", image)
        disc, cup = (tree.find(f"{image.stem}_{region}segSoftmap.png") for region in ("OD", "cup"))
        yield f"drishti-{part}", {"image": image, "disc": disc, "cup": cup, "glaucoma": None, **labels[image.stem]}


def import_sets(folder: str | Path, output: str | Path) -> dict[Path, list[Case]]:
    """Write an `index.csv` under `output` for each published part found, and return their rows. Nothing is copied."""
    tree, lists = _Tree(Path(folder).resolve()), defaultdict(list)
    for name, row in (*_refuge(tree), *_drishti(tree)):
        lists[Path(output, name, "index.csv")].append(row)
    if not lists:
        raise InputError("holds no photograph named as in REFUGE (g0001.jpg) or DRISHTI-GS (drishtiGS_001.png)", folder)
    if taken := next((path for path in lists if path.exists()), None):
        raise InputError("exists already; choose another output folder", taken)
    for path, rows in lists.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_cells(path, rows)
    return lists
