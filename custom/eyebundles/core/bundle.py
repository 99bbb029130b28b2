"""Finding and running the bundles' configs."""

import gc
import importlib
import sys
from pathlib import Path
from typing import Any

from eyebundles.core.errors import InputError, root_cause
from eyebundles.core.settings import unknown_setting

GLAUCOMA, DRUSEN = "glaucoma_fundus_multitask", "drusen_oct_multidecoder"
BUNDLES = {"glaucoma": GLAUCOMA, "drusen": DRUSEN}


def bundle_root(name: str) -> Path:
    """A bundle's folder: inside the installed package, around it in a packed bundle, or at the top of a checkout."""
    package = Path(__file__).resolve().parents[1]
    places = (package / "bundles" / name, package.parents[1] / name, package.parents[1] / "bundles" / name)
    return next(filter(Path.is_dir, places), places[-1])


def import_monai() -> None:
    """It makes a million lasting objects, which the garbage collector would spend seconds on searching again."""
    if "monai" in sys.modules or not gc.isenabled() or gc.get_freeze_count():
        return
    gc.disable()
    try:
        importlib.import_module("monai")
    finally:
        gc.freeze()
        gc.unfreeze()  # they are now in the oldest generation
        gc.enable()


def run_configs(name: str | Path, *configs: str | Path, **settings: Any) -> Any:
    """Run configs, by name or path, of a bundle, by name or folder, and return MONAI's parser with the built parts.

    Give paths as `Path`: MONAI evaluates a string that starts with `$`, `@` or `%`. Unlike `monai.bundle.run`,
    this refuses a nested setting that the configs lack, leaves logging alone and raises an InputError unwrapped.
    """
    import_monai()  # takes seconds, which `eyebundles --help` should not
    from monai.bundle import ConfigParser

    root = name if isinstance(name, Path) else bundle_root(name)
    parser = ConfigParser()
    parser.read_config([part if isinstance(part, Path) else root / "configs" / f"{part}.json" for part in configs])
    parser.read_meta(root / "configs" / "metadata.json")
    if unknown := next((key for key in settings if key.removeprefix("+") not in parser), None):
        raise unknown_setting(unknown, parser.get())
    parser["bundle_root"] = root
    for key, value in settings.items():
        parser[key.removeprefix("+")] = parser[key[1:]] + value if key.startswith("+") else value
    try:
        for stage in ("initialize", "run"):
            for index in range(len(parser.get(stage, []))):
                parser.get_parsed_content(f"{stage}#{index}")
    except RuntimeError as error:
        if isinstance(cause := root_cause(error), InputError | OSError):
            raise cause from None
        raise
    return parser


def train_or_resume(name: str, output_dir: Path, *overlays: str, **settings: Any) -> None:
    """A finished run is resumed too, which checks its settings and trains no further."""
    run_configs(
        name, "train", *overlays, output_dir=output_dir, resume=(output_dir / "checkpoint.pt").exists(), **settings
    )
