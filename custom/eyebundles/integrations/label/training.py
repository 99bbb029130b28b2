"""Fine-tuning on MONAI Label's items, which are only an image and a label."""

import logging
import math
import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from eyebundles.core.bundle import run_configs
from eyebundles.core.distributed import rank
from eyebundles.core.errors import InputError
from eyebundles.io.cells import write_cells

logger = logging.getLogger(__name__)


def fine_tune(root: Path, items: Sequence[Mapping[str, Any]], weights: Path, **settings: Any) -> dict[str, Any]:
    """Trains from the weights in the bundle at `root`, and replaces `weights` once that has worked.

    A folder of studies can hold photographs and scans, so an image that the bundle cannot read is left out.
    """
    from eyebundles.integrations.label.masks import (  # imports ITK, which other training does not need
        for_training,
        label_values,
    )

    read = run_configs(root, "inference", run=[]).get_parsed_content("reader")
    with tempfile.TemporaryDirectory() as name:
        folder, values, rows = Path(name), label_values(root), []
        for index, item in enumerate(items):
            try:
                case = read({"image": Path(item["image"])})
            except InputError as error:
                logger.info("Left out: %s", error)
                continue
            label = for_training(item, values, folder / str(index), is_scan=case["image"].ndim == 4)
            rows.append({"image": Path(item["image"]).resolve(), "label": label})
        if not rows:
            raise InputError("no image that this bundle reads has a final label")
        write_cells(folder / "index.csv", rows)
        parser = run_configs(root, "train", "finetune", dataset_dir=folder, output_dir=folder / "run", **settings)
        if rank() == 0:
            weights.parent.mkdir(parents=True, exist_ok=True)
            Path(shutil.copyfile(folder / "run/model.pt", weights.with_name(f".{weights.name}"))).replace(weights)
    scores = parser.get_parsed_content("validate#evaluator").state.metrics
    return {
        "labelled": len(rows),
        "validation": {name: value for name, value in scores.items() if not math.isnan(value)},
    }


def serve_stock_app(
    bundle_root: str | Path, training: Sequence[Any], validation: Sequence[Any], epochs: int, device: Any
) -> None:
    """If the stock app has put its items into train.json, fine-tunes the bundle's model.pt and ends the process.

    That app can apply no overlay, and train.json alone would start from scratch and write elsewhere.
    """
    if "MONAI_LABEL_APP_DIR" in os.environ and training and set(training[0]) == {"image", "label"}:
        root = Path(bundle_root)
        fine_tune(root, [*training, *validation], root / "models/model.pt", epochs=epochs, device=device, seed=rank())
        raise SystemExit(0)
