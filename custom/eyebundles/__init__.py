"""MONAI bundles for glaucoma in fundus photographs and drusen in OCT. For research, not for diagnosis."""

from eyebundles.api import DrusenResult, GlaucomaResult, Result, drusen, glaucoma, measure
from eyebundles.errors import InputError

__all__ = ["DrusenResult", "GlaucomaResult", "InputError", "Result", "drusen", "glaucoma", "measure"]
