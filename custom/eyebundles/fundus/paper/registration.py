"""Registering an angiogram to a colour photograph by their vessels, with ITK (through SimpleITK)."""

import itertools
from typing import NamedTuple

import numpy as np
import SimpleITK as sitk  # the `train` extra
from PIL import Image
from scipy import fft, ndimage

from eyebundles.core.errors import InputError

SIDE_PX = 512  # vessels are compared with each image's longer side at this size
SEARCH_SHRINK = 4
SEARCH_SCALES = 2 ** np.linspace(-0.7, 0.7, 29)
SEARCH_ANGLES = np.radians(np.arange(-21, 22, 3))
MIN_CORRELATION = 0.45


class Vessels(NamedTuple):
    """Vessel contrast and the field of view. Physical points are pixels of the original, as (x, y)."""

    contrast: sitk.Image
    field: sitk.Image

    @classmethod
    def of(cls, picture: Image.Image, *, bright: bool) -> Vessels:
        size = [round(side * SIDE_PX / max(picture.size)) for side in picture.size]
        pixels = np.asarray(picture.convert("RGB").resize((size[0], size[1])), np.float32)
        lit = ndimage.gaussian_filter(pixels.max(2), 1)
        field = ndimage.binary_fill_holes(ndimage.binary_opening(lit > 0.12 * np.percentile(lit, 90), iterations=3))
        field = ndimage.binary_erosion(field, iterations=6)
        if field.mean() < 0.1:
            raise InputError(f"the {'angiogram' if bright else 'photograph'} shows no field of view")
        green = ndimage.gaussian_filter(pixels[..., 1], 0.8)
        ridges = (ndimage.white_tophat if bright else ndimage.black_tophat)(green, 11) * field
        ridges /= ndimage.gaussian_filter(ridges, 20) / np.maximum(ndimage.gaussian_filter(1.0 * field, 20), 0.05) + 0.1
        images = (
            sitk.GetImageFromArray((ridges - 1).clip(max=4) * field),
            sitk.GetImageFromArray(field.astype(np.uint8)),
        )
        spacing = np.divide(picture.size, size)
        for image in images:
            image.SetSpacing(spacing.tolist())
            image.SetOrigin((spacing / 2 - 0.5).tolist())
        return cls(*images)

    def coarse(self) -> sitk.Image:
        return sitk.BinShrink(self.contrast, [SEARCH_SHRINK] * 2)


class Registration(NamedTuple):
    transform: sitk.Transform  # from the photograph's (x, y) to the angiogram's
    angiogram: Image.Image  # on the photograph's grid; its alpha channel is the shared field of view
    correlation: float  # of the vessels in that field


def _centre(image: sitk.Image) -> np.ndarray:
    return np.array(image.TransformContinuousIndexToPhysicalPoint([(side - 1) / 2 for side in image.GetSize()]))


def _search(fixed: sitk.Image, moving: sitk.Image) -> sitk.AffineTransform:
    """The best of a grid of scales and angles, each at its best shift. Vessels are too thin to guide ITK from afar."""
    target = sitk.GetArrayFromImage(fixed)
    padded = [2 * side for side in target.shape]
    spectrum, best = fft.rfft2(target, padded).conj(), (-np.inf, sitk.AffineTransform(2))
    for scale, angle in itertools.product(
        SEARCH_SCALES * moving.GetSpacing()[0] / fixed.GetSpacing()[0], SEARCH_ANGLES
    ):
        matrix = scale * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        trial = sitk.AffineTransform(matrix.ravel(), _centre(moving) - _centre(fixed), _centre(fixed))
        warped = sitk.GetArrayFromImage(sitk.Resample(moving, fixed, trial))
        match = fft.irfft2(spectrum * fft.rfft2(warped, padded), padded) / (np.linalg.norm(warped) + 1e-6)
        if match.max() > best[0]:
            shift = (np.add(np.unravel_index(match.argmax(), padded), target.shape) % padded - target.shape)[::-1]
            trial.SetTranslation(trial.GetTranslation() + matrix @ (shift * fixed.GetSpacing()))
            best = match.max(), trial
    return best[1]


def _method(fixed: Vessels, shrinks: list[int]) -> sitk.ImageRegistrationMethod:
    method = sitk.ImageRegistrationMethod()
    method.SetMetricFixedMask(fixed.field)
    method.SetInterpolator(sitk.sitkLinear)
    method.SetShrinkFactorsPerLevel(shrinks)
    method.SetSmoothingSigmasPerLevel([0.8 * shrink for shrink in shrinks])
    method.SmoothingSigmasAreSpecifiedInPhysicalUnitsOff()
    return method


def _refine(fixed: Vessels, moving: Vessels, affine: sitk.AffineTransform) -> sitk.Transform:
    """An affine fit, then a coarse B-spline for the two cameras' different distortion."""
    method = _method(fixed, [4, 2])
    method.SetMetricAsCorrelation()
    method.SetOptimizerAsRegularStepGradientDescent(moving.contrast.GetSpacing()[0], 0.01, 80, 0.6, 1e-9)
    method.SetOptimizerScalesFromPhysicalShift()
    method.SetInitialTransform(affine)
    method.Execute(fixed.contrast, moving.contrast)

    spline, method = sitk.BSplineTransformInitializer(fixed.contrast, [2, 2]), _method(fixed, [4, 2])
    method.SetMetricAsMeanSquares()
    method.SetOptimizerAsLBFGSB(
        1e-9, 25, lowerBound=-15 * fixed.contrast.GetSpacing()[0], upperBound=15 * fixed.contrast.GetSpacing()[0]
    )
    method.SetMovingInitialTransform(affine)
    method.SetInitialTransform(spline)
    method.Execute(fixed.contrast, moving.contrast)
    return sitk.CompositeTransform([affine, spline])


def register(photograph: Image.Image, angiogram: Image.Image) -> Registration:
    """Handles fields that differ by up to 1.6 times in scale and 21° in angle; raises InputError without a match."""
    fixed, moving = Vessels.of(photograph, bright=False), Vessels.of(angiogram, bright=True)
    transform = _refine(fixed, moving, _search(fixed.coarse(), moving.coarse()))
    shared = fixed.field & sitk.Resample(moving.field, fixed.field, transform, sitk.sitkNearestNeighbor)
    inside = sitk.GetArrayFromImage(shared) > 0
    warped = sitk.Resample(moving.contrast, fixed.contrast, transform)
    values = [sitk.GetArrayFromImage(image)[inside] for image in (fixed.contrast, warped)]
    correlation = float(np.corrcoef(values)[0, 1]) if inside.mean() > 0.1 and np.ptp(values, 1).all() else 0.0
    if correlation < MIN_CORRELATION:
        raise InputError(f"the vessels do not match (correlation {correlation:.2f}); are both of the same eye?")
    grey = sitk.GetImageFromArray(np.asarray(angiogram.convert("L")))
    bands = sitk.Resample(grey, photograph.size, transform), sitk.Resample(shared * 255, photograph.size)
    registered = Image.merge("LA", [Image.fromarray(sitk.GetArrayFromImage(band)) for band in bands])
    return Registration(transform, registered, correlation)
