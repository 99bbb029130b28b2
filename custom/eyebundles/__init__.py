"""MONAI bundles for glaucoma in fundus photographs and drusen in OCT. For research, not for diagnosis."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from eyebundles.core.bundle import import_monai
from eyebundles.core.errors import InputError
from eyebundles.core.findings import Finding

if TYPE_CHECKING:
    from eyebundles.fundus.model import GlaucomaModel
    from eyebundles.fundus.types import GlaucomaPrediction
    from eyebundles.integrations.export import export
    from eyebundles.oct.inference.surfaces import Surfaces
    from eyebundles.oct.model import DrusenModel
    from eyebundles.oct.phantom import make_phantom
    from eyebundles.oct.types import DrusenPrediction
    from eyebundles.study.api import DrusenResult, GlaucomaResult, Result, drusen, glaucoma, measure

_MODULES = {  # imported on use, as torch takes seconds
    "GlaucomaModel": "fundus.model",
    "GlaucomaPrediction": "fundus.types",
    "DrusenModel": "oct.model",
    "DrusenPrediction": "oct.types",
    "Surfaces": "oct.inference.surfaces",
    "export": "integrations.export",
    "make_phantom": "oct.phantom",
    **dict.fromkeys(("DrusenResult", "GlaucomaResult", "Result", "drusen", "glaucoma", "measure"), "study.api"),
}

__all__ = [
    "DrusenModel",
    "DrusenPrediction",
    "DrusenResult",
    "Finding",
    "GlaucomaModel",
    "GlaucomaPrediction",
    "GlaucomaResult",
    "InputError",
    "Result",
    "Surfaces",
    "drusen",
    "export",
    "glaucoma",
    "make_phantom",
    "measure",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    import_monai()
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
