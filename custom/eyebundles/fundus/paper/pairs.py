"""Preparing a list of photographs and angiograms for pre-training."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from eyebundles.core.case import Case
from eyebundles.core.errors import InputError
from eyebundles.fundus.paper.registration import register
from eyebundles.io.cells import write_cells
from eyebundles.io.images import open_image
from eyebundles.io.lists import listed_path, table_rows

CHECK_PX = 900


def _read(path: Path) -> Image.Image:
    with open_image(path) as image:
        image = ImageOps.exif_transpose(image)
        if image.mode.startswith("I"):  # Pillow would clip more than 8 bits
            values = np.asarray(image)
            image = Image.fromarray((values * (255 / max(values.max(), 1))).astype(np.uint8))
        return image.convert("RGB")


def _chequerboard(photograph: Image.Image, angiogram: Image.Image) -> Image.Image:
    """Vessels run on across the squares where the registration is right."""
    colour, grey = (ImageOps.contain(picture, (CHECK_PX, CHECK_PX)) for picture in (photograph, angiogram))
    squares = (np.indices(colour.size[::-1]) // 75).sum(0) % 2
    shown = Image.fromarray((squares * np.asarray(grey.getchannel("A"))).astype(np.uint8))
    return Image.composite(grey.convert("RGB"), colour, shown)


def register_pairs(pairs: str | Path, output: str | Path) -> dict[str, str]:
    """Register each row's `angiogram` to its `image`, and list them in `index.csv`. Returns why any row failed."""
    pairs, folder = Path(pairs).resolve(), Path(output).resolve()
    if any(folder.glob("*")):
        raise InputError("is not empty; choose another output folder", folder)
    listed, failures = list(table_rows(pairs)), {}
    if not listed:
        raise InputError("has no rows", pairs)
    folder.mkdir(parents=True, exist_ok=True)
    rows: list[Case] = []
    for number, (place, row) in enumerate(listed, start=1):
        try:
            image, angiogram = (listed_path(row, column, pairs) for column in ("image", "angiogram"))
            registration = register(photograph := _read(image), _read(angiogram))
        except InputError as error:
            failures[place] = str(error)
            continue
        registered, check = folder / f"{number}-{image.stem}.png", folder / f"{number}-{image.stem}-check.jpg"
        registration.angiogram.save(registered)
        _chequerboard(photograph, registration.angiogram).save(check, quality=90)
        files = {"image": image, "registered": registered, "check": check}
        rows.append({**files, "patient": row.get("patient"), "correlation": registration.correlation})
        write_cells(folder / "index.csv", rows)
    return failures
