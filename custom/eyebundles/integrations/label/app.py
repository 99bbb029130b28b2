"""The MONAI Label app with both bundles."""

import json
import tempfile
import time
import uuid
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from monailabel.interfaces.app import MONAILabelApp
from monailabel.interfaces.tasks.infer_v2 import InferTask, InferType
from monailabel.interfaces.tasks.strategy import Strategy
from monailabel.interfaces.tasks.train import TrainTask
from monailabel.tasks.activelearning.random import Random

from eyebundles.core.bundle import bundle_root
from eyebundles.core.memory import claim_process
from eyebundles.fundus.io.writers import write_mask as write_disc_mask
from eyebundles.fundus.model import GlaucomaModel
from eyebundles.integrations.label.answers import as_json
from eyebundles.integrations.label.masks import for_viewer, label_values
from eyebundles.integrations.label.model import WarmBundle
from eyebundles.integrations.label.training import fine_tune
from eyebundles.io.lists import listed_side
from eyebundles.oct.io.writers import write_mask as write_scan_mask
from eyebundles.oct.measures.placement import listed_placement
from eyebundles.oct.model import DrusenModel

REFUSALS: ContextVar[list[str] | None] = ContextVar("refusals", default=None)  # of a request that needs a mask
SCORING_SECONDS = 20  # for each request; a viewer would give up on a longer one


class Infer(InferTask):
    def __init__(self, bundle: WarmBundle, dimension: int) -> None:
        metadata = json.loads((bundle_root(bundle.name) / "configs/metadata.json").read_text("utf-8"))
        labels = label_values(bundle_root(bundle.name))
        super().__init__(InferType.SEGMENTATION, labels, dimension, metadata["description"])
        self.bundle = bundle

    def is_valid(self) -> bool:
        return True

    def __call__(self, request: dict[str, Any]) -> tuple[str | None, dict[str, Any]]:
        row = {name: str(value) for name, value in request.items() if value not in (None, "")}
        result = self.bundle.analyse(Path(request["image"]), row)
        answer = as_json(result) | {"model_version": result.model_version, "label_names": self.labels}
        stem = Path(tempfile.gettempdir(), uuid.uuid4().hex)  # Label removes the file
        if result.status == "failed" or (mask := self.bundle.write_mask(result, stem)) is None:
            return None, answer
        return str(for_viewer(mask, result.source, request.get("result_extension"))), answer


class Train(TrainTask):
    def __init__(self, bundle: WarmBundle) -> None:
        super().__init__("Fine-tunes the shipped weights on all final labels")
        self.bundle = bundle

    def config(self) -> dict[str, Any]:
        settings = json.loads((bundle_root(self.bundle.name) / "configs/finetune.json").read_text("utf-8"))
        return {
            "max_epochs": settings["epochs"],
            "samples_per_epoch": settings["samples_per_epoch"],
            "val_split": settings["validation_share"],
        }

    def __call__(self, request: dict[str, Any], datastore: Any) -> dict[str, Any]:
        given, items = self.config() | request, []
        for image in datastore.get_labeled_images():
            label = datastore.get_label_by_image_id(image, "final"), "final"
            paths = {"image": datastore.get_image_uri(image), "label": datastore.get_label_uri(*label)}
            items.append(paths | {"label_info": datastore.get_label_info(*label).get("label_info")})
        return fine_tune(
            bundle_root(self.bundle.name),
            items,
            self.bundle.trained,
            epochs=int(given["max_epochs"]),
            samples_per_epoch=int(given["samples_per_epoch"]),
            validation_share=float(given["val_split"]),
        )


class LeastCertain(Strategy):
    """Of the unlabelled images that the bundle can measure, the one whose outlines it is least sure of."""

    def __init__(self, bundle: WarmBundle) -> None:
        super().__init__("The unlabelled image with the least certain outlines")
        self.bundle = bundle
        self.scores: dict[tuple[Any, ...], float | None] = {}

    def __call__(self, request: dict[str, Any], datastore: Any) -> dict[str, Any] | None:
        version, deadline = self.bundle.model().model_version, time.monotonic() + SCORING_SECONDS
        scored: dict[str, float] = {}
        waiting = 0
        for name in datastore.get_unlabeled_images():
            path = Path(datastore.get_image_uri(name))
            key = path, path.stat().st_mtime_ns, version
            if key not in self.scores and (time.monotonic() < deadline or not scored):
                self.scores[key] = self.bundle.analyse(path, {}).uncertainty
            waiting += key not in self.scores
            if (score := self.scores.get(key)) is not None:
                scored[name] = score
        if not scored:
            return None
        name = max(scored, key=scored.__getitem__)
        return {"id": name, "uncertainty": scored[name], "not_yet_scored": waiting}


class EyeApp(MONAILabelApp):
    def __init__(self, app_dir: str, studies: str, conf: dict[str, str]) -> None:
        claim_process()  # the server, or the process that it starts for training
        trained = Path(app_dir, "model")
        self.bundles = {
            "glaucoma": WarmBundle(GlaucomaModel, listed_side, write_disc_mask, trained / "glaucoma.pt"),
            "drusen": WarmBundle(DrusenModel, listed_placement, write_scan_mask, trained / "drusen.pt"),
        }
        super().__init__(app_dir, studies, conf, "eyebundles", "Glaucoma and drusen. For research, not for diagnosis.")

    def init_infers(self) -> dict[str, InferTask]:
        return {task: Infer(bundle, 2 if task == "glaucoma" else 3) for task, bundle in self.bundles.items()}

    def init_trainers(self) -> dict[str, TrainTask]:
        return {task: Train(bundle) for task, bundle in self.bundles.items()}

    def init_strategies(self) -> dict[str, Strategy]:
        least_certain = {f"least_certain_{task}": LeastCertain(bundle) for task, bundle in self.bundles.items()}
        return {**least_certain, "random": Random()}

    def infer(self, request: dict[str, Any], datastore: Any = None) -> dict[str, Any]:
        answer = super().infer(request, datastore)
        if answer["file"] is None and (refusals := REFUSALS.get()) is not None:
            # An exception would skip Label's removal of an upload, so it gets a file, and `server` swaps the answer.
            refusals.append(answer["params"]["message"])
            answer["file"] = str(stand_in := Path(tempfile.gettempdir(), uuid.uuid4().hex))
            stand_in.touch()
        return answer
