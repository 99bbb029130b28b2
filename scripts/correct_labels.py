"""Correct eyeseg's lines on the Kermany training scans, and write the lists that the shipped drusen model trains on.

    python scripts/correct_labels.py DATA OUT

`reproduce.py train drusen` runs this first. The results are model-labelled, like the lines they start from.
"""

import argparse
import csv
from pathlib import Path

import numpy as np
from scipy import ndimage

from eyebundles.oct.inference.surfaces import Surfaces
from eyebundles.oct.io.labels import read_surfaces
from eyebundles.oct.io.reading import read_scan

# In rows. People draw BM lower than eyeseg, on healthy-training and on Bonn's validation B-scans. On the latter the
# expert also draws the RPE above the brightest row, most where the band is only thickened; they chose these values.
BM_SHIFT = 0.35
RPE_SHIFTS = {3.5: -0.6, 5: -1.2, 8: -1.2, 13: -0.2}  # by the height above BM
MAX_NORMAL_ELEVATION = 6.5  # in an eye diagnosed as normal, lines further apart are wrong

# A-scans beyond the end of BM, model-labelled from pictures. Patients 5811898 and 7915033 are kept back as a check.
NERVE_HEADS = {
    "DRUSEN-2257047-2": slice(75),
    "DRUSEN-3325823-52": slice(55),
    "DRUSEN-3342858-7": slice(70),
    "DRUSEN-3390622-2": slice(45),
    "DRUSEN-3424668-4": slice(725, None),
    "DRUSEN-3424668-16": slice(1430, None),
    "DRUSEN-6193297-1": slice(700, None),
    "DRUSEN-6193297-2": slice(60),
    "DRUSEN-6193297-5": slice(72),
    "DRUSEN-6193297-52": slice(690, None),
    "DRUSEN-8606803-1": slice(685, None),
    "DRUSEN-8606803-9": slice(95),
    "DRUSEN-95633-21": slice(725, None),
}


def onto_bright_band(bscan: np.ndarray, line: np.ndarray) -> np.ndarray:
    """Moves a line towards the brightest rows near it; eyeseg cuts across small drusen."""
    offsets, lateral = np.arange(-5, 5.1, 0.5)[:, None], 2 if len(line) > 900 else 1  # high-resolution mode
    smooth = ndimage.gaussian_filter(bscan / np.percentile(bscan[bscan < 250], 99.5), (0.7, lateral))
    places = np.broadcast_arrays(np.nan_to_num(line) + offsets, np.arange(len(line)))
    weights = np.exp(ndimage.map_coordinates(smooth, places, order=1) / 0.05 - (offsets / 2.2) ** 2 / 2)
    shift = np.where(np.isnan(line), 0, (weights * offsets).sum(0) / weights.sum(0))
    return line + ndimage.gaussian_filter1d(shift, lateral)


def corrected(bscan: np.ndarray, lines: Surfaces, *, has_drusen: bool) -> Surfaces:
    rpe, bm = lines.rpe, lines.bm + BM_SHIFT
    if has_drusen:
        shift = np.interp(np.nan_to_num(lines.bm - rpe), list(RPE_SHIFTS), list(RPE_SHIFTS.values()))
        return Surfaces(lines.ilm, onto_bright_band(bscan, rpe[0]) + shift, bm)
    wrong = ndimage.binary_dilation(bm - rpe > MAX_NORMAL_ELEVATION, np.ones((1, 9)))
    return Surfaces(lines.ilm, np.where(wrong, np.nan, rpe), np.where(wrong, np.nan, bm))


def listed(folder: Path) -> list[dict[str, str]]:
    with (folder / "index.csv").open(newline="", encoding="utf-8") as stream:
        return [
            row | {name: str(folder / row[name]) for name in ("image", "surfaces")} for row in csv.DictReader(stream)
        ]


def write_lists(data: Path, output: Path) -> None:
    output.mkdir(parents=True, exist_ok=True)
    lists = {"kermany": [], "nerve-heads": [], "healthy": listed(data / "oct/healthy-training")}
    for row in listed(data / "oct/kermany-training"):
        (bscan,), name = read_scan(Path(row["image"]))[0], Path(row["image"]).stem
        lines = read_surfaces(Path(row["surfaces"]), (1, bscan.shape[1]))
        no_retina = np.zeros(lines.bm.shape, bool)
        no_retina[0, NERVE_HEADS.get(name, slice(0))] = True
        lines = corrected(bscan, lines, has_drusen=row["drusen"] == "1")
        np.savez(output / f"{name}.npz", no_retina=no_retina, **vars(lines))
        lists["nerve-heads" if name in NERVE_HEADS else "kermany"].append(row | {"surfaces": f"{name}.npz"})
    for name, rows in lists.items():
        with (output / f"{name}.csv").open("w", newline="", encoding="utf-8") as stream:
            writer = csv.DictWriter(stream, ["image", "surfaces", "patient"], extrasaction="ignore")
            writer.writeheader()
            writer.writerows(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    write_lists(arguments.data.resolve(), arguments.output)
