"""MONAI bundles for glaucoma in fundus photographs and drusen in OCT. For research, not for diagnosis."""

from eyebundles.core.errors import InputError
from eyebundles.study.api import DrusenResult, GlaucomaResult, Result, drusen, glaucoma, measure

__all__ = ["DrusenResult", "GlaucomaResult", "InputError", "Result", "drusen", "glaucoma", "measure"]
