"""Score the drusen model on Spectralis scans that are made to look like other devices' and like altered exports.

    python scripts/other_scanners.py DATA OUT [--part bonn-validation] [--weights model.pt]

The simulation shares no code with the training augmentation, but it is no substitute for real scans.
"""

import argparse
import csv
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import nibabel
import numpy as np
from reproduce import BONN_PARTS, run_bundle, write_bonn_list
from scipy import ndimage

from eyebundles.oct.inference.grid import Grid, resample_lines, rescale_rows
from eyebundles.oct.inference.transforms import LoadScand
from eyebundles.oct.measures.drusen import DrusenRule
from eyebundles.oct.training.labels import LoadSurfaceLabeld
from eyebundles.training.lists import read_lists

ROW_UM = 3.872
Scan = tuple[np.ndarray, np.ndarray]  # (B-scans, rows, A-scans) in 0..1, and lines (3, B-scans, A-scans)


def resized(scan: Scan, rows: int, ascans: int) -> Scan:
    voxels, lines = scan
    zoom = (1, rows / voxels.shape[1], ascans / voxels.shape[2])
    lines = rescale_rows(resample_lines(lines, ascans), voxels.shape[1], rows)
    return ndimage.zoom(voxels, zoom, order=1, mode="nearest", grid_mode=True), lines


@dataclass(frozen=True)
class Device:
    """One unaveraged frame on a decibel scale. The sampling is the device's; the noise is our guess."""

    row_um: float
    ascans: int
    noise_db: float  # below the brightest tissue
    range_db: float

    def __call__(self, scan: Scan) -> Scan:
        voxels, lines = resized(scan, round(scan[0].shape[1] * ROW_UM / self.row_um), self.ascans)
        random = np.random.default_rng(0)

        def speckle() -> np.ndarray:
            field = random.standard_normal((2, *voxels.shape), np.float32)
            power = (ndimage.gaussian_filter(field, (0, 0, 2 / self.row_um, 0.4)) ** 2).sum(0)
            return power / power.mean()

        reflectance = (voxels / np.quantile(voxels[voxels < 0.98], 0.995)) ** 4  # Spectralis shows the fourth root
        decibels = 10 * np.log10(reflectance * speckle() + 10 ** (-self.noise_db / 10) * speckle())
        return ((decibels + self.noise_db + 5) / self.range_db).clip(0, 1), lines


def cropped(scan: Scan) -> Scan:
    voxels, lines = scan
    top, bottom = max(0, int(np.nanmin(lines[2])) - 110), int(np.nanmax(lines)) + 25
    middle = slice(voxels.shape[2] // 5, -voxels.shape[2] // 5)
    return voxels[:, top:bottom, middle], lines[..., middle] - top


def with_white_wedges(scan: Scan) -> Scan:
    voxels, lines = scan
    rows, slope = np.arange(voxels.shape[1])[:, None], np.linspace(0, 40, voxels.shape[2])
    return np.where((rows < slope) | (rows > len(rows) - 41 + slope), 1, voxels), lines


VERSIONS: dict[str, Callable[[Scan], Scan]] = {
    "as recorded": lambda scan: scan,
    "Cirrus-like": Device(1.955, 512, 20, 32),
    "Topcon-like": Device(2.6, 512, 17, 36),
    "Bioptigen-like": Device(3.24, 1000, 14, 27),
    "cropped": cropped,
    "white wedges": with_white_wedges,
    "256 wide": lambda scan: resized(scan, scan[0].shape[1], 256),
    "1536 wide": lambda scan: resized(scan, scan[0].shape[1], 1536),
}


def write_version(source: Path, version: str, folder: Path) -> float:
    """Writes the altered scans, their lines and a list. Returns their row height, in Spectralis rows."""
    folder.mkdir(parents=True, exist_ok=True)
    alter, rows = VERSIONS[version], [("image", "surfaces")]
    row_um = alter.row_um if isinstance(alter, Device) else ROW_UM
    for index, case in enumerate(read_lists(source, "index.csv", files=["surfaces"])):
        case = LoadSurfaceLabeld(DrusenRule(15, 15, 4), Grid(ROW_UM, 22.5))(LoadScand()(case))
        recorded, spacing = case["input"].voxels, case["input"].layout.spacing
        voxels, lines = alter((recorded / np.float32(255), np.stack(list(vars(case["label"]).values()))))
        width_um = (spacing.ascan_um or 6000 / recorded.shape[2]) * recorded.shape[2]  # else a usual macula
        ascan_um = width_um / (recorded if version == "cropped" else voxels).shape[2]
        affine = np.diag([ascan_um, row_um, spacing.bscan_um or 1000, 1000]) / 1000
        nibabel.save(nibabel.Nifti1Image((voxels.T * 255).round().astype(np.uint8), affine), folder / f"{index}.nii")
        np.savez(folder / f"{index}.npz", **dict(zip(vars(case["label"]), lines, strict=True)))
        rows.append((f"{index}.nii", f"{index}.npz"))
    with (folder / "index.csv").open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows(rows)
    return row_um / ROW_UM


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--part", choices=[*BONN_PARTS, "healthy-test"], default="bonn-test")
    arguments, options = parser.parse_known_args()
    data, part, output = arguments.data.resolve(), arguments.part, arguments.output.resolve()
    source = write_bonn_list(data, part, output / part) if part in BONN_PARTS else data / "oct" / part
    table = []
    for version in VERSIONS:
        folder = output / part / version.replace(" ", "-")
        scale = write_version(source, version, folder)
        run_bundle("drusen", "evaluate.json", folder, folder, options)
        with (folder / "metrics.csv").open(encoding="utf-8") as stream:
            scores = {name: float(value) * (scale if "_px" in name else 1) for name, value in csv.reader(stream)}
        table.append(f"{version}: " + ", ".join(f"{name} {value:.3f}" for name, value in scores.items()))
    print(f"{part}, with errors in rows of {ROW_UM} µm", *table, sep="\n")


if __name__ == "__main__":
    main()
