"""Train a bundle's shipped weights, or score weights, through `python -m monai.bundle run`.

    python scripts/reproduce.py train glaucoma DATA runs/glaucoma [--resume True]
    python scripts/reproduce.py score glaucoma DATA runs/scores [--weights runs/glaucoma/model.pt]

Further options go to the configs. docs/how-to/reproduce.md describes DATA.
"""

import argparse
import csv
import subprocess
import sys
from pathlib import Path

from correct_labels import write_lists
from drusen_detection import detection_scores

from eyebundles.core.bundle import BUNDLES, bundle_root
from eyebundles.core.errors import SOME_FAILED

TEST_SETS = {"glaucoma": ("fundus/refuge-test", "fundus/drishti-test"), "drusen": ("oct/healthy-test",)}
BONN_PARTS = {"bonn-validation": "0-47", "bonn-test": "48-144"}


def run_bundle(bundle: str, config: str, dataset_dir: Path, output_dir: Path, options: list[str]) -> None:
    root = bundle_root(BUNDLES[bundle])
    names = [config] if config == "inference.json" else ["train.json", config]
    configs = [str(root / "configs" / name) for name in names]
    settings = {"bundle_root": root, "config_file": configs, "dataset_dir": dataset_dir, "output_dir": output_dir}
    command = [sys.executable, "-m", "monai.bundle", "run", *(f"--{key}={value}" for key, value in settings.items())]
    if (status := subprocess.call([*command, *options])) not in (0, SOME_FAILED):
        sys.exit(status)


def train(bundle: str, data: Path, output: Path, options: list[str], *, resume: bool) -> None:
    """Glaucoma has two stages, and the second starts from the first's weights. Drusen corrects its labels."""
    stages: list[tuple[str, Path, list[str]]] = [("reproduce.json", output, [])]
    if bundle == "glaucoma":
        first = output / "first-stage"
        stages = [("reproduce.json", first, []), ("refine.json", output, [f"--weights={first / 'model.pt'}"])]
    else:
        write_lists(data, output / "labels")
        data = output / "labels"
    for overlay, folder, start in stages:
        resuming = f"--resume={resume and (folder / 'checkpoint.pt').exists()}"
        run_bundle(bundle, overlay, data, folder, [*options, *start, resuming])


def write_bonn_list(data: Path, part: str, folder: Path) -> Path:
    """The Bonn eye has no list of its own. Returns the folder of the one written for `part`."""
    folder.mkdir(parents=True, exist_ok=True)
    row = [data / "oct/bonn/volume.nii.gz", data / "oct/bonn/surfaces.npz", BONN_PARTS[part]]
    with (folder / "index.csv").open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows([["image", "surfaces", "bscans"], row])
    return folder


def score_detection(folder: Path, output: Path, options: list[str]) -> None:
    """For a set with diagnoses and no lines."""
    run_bundle("drusen", "inference.json", folder / "index.csv", output, ["--progress=False", *options])
    with (output / "metrics.csv").open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows(detection_scores(folder / "index.csv", output).items())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("task", choices=["train", "score"])
    parser.add_argument("bundle", choices=BUNDLES)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--resume", choices=["True", "False"])
    arguments, options = parser.parse_known_args()
    bundle, data, output = arguments.bundle, arguments.data.resolve(), arguments.output.resolve()
    if arguments.task == "train":
        train(bundle, data, output, options, resume=arguments.resume == "True")
        return
    sets = [data / name for name in TEST_SETS[bundle]]
    if bundle == "drusen":
        sets += [write_bonn_list(data, part, output / part) for part in BONN_PARTS]
    for folder in sets:
        run_bundle(bundle, "evaluate.json", folder, output / folder.name, options)
    if bundle == "drusen":
        sets.append(data / "oct/kermany-test")
        score_detection(sets[-1], output / sets[-1].name, options)
    for folder in sets:
        print(f"\n{folder.name}\n{(output / folder.name / 'metrics.csv').read_text()}", end="")


if __name__ == "__main__":
    main()
