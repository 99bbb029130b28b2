"""The benchmark's inputs, in three sizes, and labelled lists made of them."""

import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
import pydicom
from PIL import Image
from skimage.data import retina

import eyebundles
from eyebundles.io.cells import write_cells
from eyebundles.oct.io.reading import read_scan
from eyebundles.oct.phantom import make_phantom

USUAL_PX, SMALL_PX = 1634, 512


@dataclass(frozen=True)
class Sample:
    """Files of one kind for a bundle. A run on `many` of them repeats them."""

    task: str
    name: str
    files: list[Path]
    many: int
    bscans: int | None = None

    @property
    def units(self) -> int:
        """Photographs or B-scans in a file."""
        return self.bscans or 1

    def copies(self, count: int, work: Path) -> Path:
        if not (folder := work / f"{self.name}-{count}").exists():
            folder.mkdir()
            for index, path in zip(range(count), itertools.cycle(self.files)):
                (folder / f"{index}-{path.name}").symlink_to(path.resolve())
        return folder


def photograph_samples(files: list[Path], many: int, work: Path) -> dict[str, Sample]:
    """Without `files`, the demo's photograph stands in. Those of another size than the first are left out."""
    if not files:
        Image.fromarray(retina()).resize((USUAL_PX, USUAL_PX)).save(work / "usual.jpg", quality=95)
        files = [work / "usual.jpg"]
    first = Image.open(files[0]).convert("RGB")
    files = [path for path in files if Image.open(path).size == first.size]
    samples = {"usual": Sample("glaucoma", f"{first.width} px JPEG", files, many)}
    for size, zoom, count in (("small", SMALL_PX / first.width, many), ("tenfold", 10**0.5, max(1, many // 8))):
        resized = first.resize((round(first.width * zoom), round(first.height * zoom)))
        resized.save(work / f"{size}.jpg", quality=95)
        samples[size] = Sample("glaucoma", f"{resized.width} px JPEG", [work / f"{size}.jpg"], count)
    dataset = pydicom.Dataset()
    dataset.set_pixel_data(np.asarray(first), "RGB", 8)
    dataset.SOPClassUID, dataset.Modality = pydicom.uid.OphthalmicPhotography8BitImageStorage, "OP"
    dataset.StudyInstanceUID, dataset.SeriesInstanceUID = pydicom.uid.generate_uid(), pydicom.uid.generate_uid()
    dataset.save_as(work / "usual.dcm", enforce_file_format=True)
    return samples | {"dicom": Sample("glaucoma", f"{first.width} px DICOM", [work / "usual.dcm"], max(1, many // 8))}


def scan_samples(volume: Path | None, many: int, work: Path) -> dict[str, Sample]:
    """Without a `volume`, a phantom stands in."""
    if volume is None:
        make_phantom((145, 496, 512), (11.2, 3.87, 30.0)).save(volume := work / "usual.nii.gz")
    scan, layout = read_scan(volume)
    Image.fromarray(scan[len(scan) // 2].astype(np.uint8)).save(work / "small.png")
    (work / "stack").mkdir()
    for index, bscan in enumerate(scan):
        Image.fromarray(bscan.astype(np.uint8)).save(work / f"stack/{index}.png", compress_level=1)
    tenfold = with_bscans(volume, 10 * len(scan), work / "tenfold.nii.gz")
    return {
        "usual": Sample("drusen", f"{layout.shape[0]} B-scans", [volume], max(1, many // 64), len(scan)),
        "small": Sample("drusen", "1 B-scan PNG", [work / "small.png"], many, 1),
        "stack": Sample("drusen", f"{len(scan)} PNGs", [work / "stack"], 1, len(scan)),
        "tenfold": Sample("drusen", f"{10 * len(scan)} B-scans", [tenfold], 1, 10 * len(scan)),
    }


def with_bscans(volume: Path, count: int, path: Path) -> Path:
    """The volume, cut short or repeated."""
    image: Any = nibabel.load(volume)
    voxels = np.asarray(image.dataobj).take(range(count), read_scan(volume)[1].axes[0], mode="wrap")
    nibabel.save(nibabel.Nifti1Image(voxels, image.affine), path)
    return path


def labelled_list(task: str, files: list[Path], rows: int, folder: Path) -> Path:
    """A folder with an `index.csv` of that many rows, model-labelled by the shipped weights."""
    results = getattr(eyebundles, task)(files, folder, overlays=False, progress=False)
    labels = [
        {"image": result.source, "surfaces": result.surfaces}
        if task == "drusen"
        else {"image": result.source, "mask": result.mask, "glaucoma": int(result.refer)}
        for result in results
        if result.status != "failed"
    ]
    write_cells(folder / "index.csv", list(itertools.islice(itertools.cycle(labels), rows)))
    return folder
