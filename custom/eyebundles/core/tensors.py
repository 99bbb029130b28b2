"""Images on their way through stock transforms: MetaTensors in 0..1, whose affine says how they were moved."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import monai
import numpy as np
import torch
from monai.data import MetaTensor
from torch import Tensor

from eyebundles.core.errors import InputError

MOVING_MODULES = ("monai.transforms.spatial", "monai.transforms.croppad", "monai.transforms.smooth_field")
MOVING_UTILITIES = ("Transposed", "RandSmoothDeformd")
# Those that a test has shown to record what they do in the affine.
INVERTED = (
    *("Flipd", "Rotate90d", "Rotated", "Affined", "Resized", "Zoomd", "Spacingd", "SpatialPadd", "BorderPadd"),
    *("DivisiblePadd", "SpatialCropd", "CenterSpatialCropd", "CropForegroundd", "ResizeWithPadOrCropd"),
)
OVERSHOOT = 0.5  # beyond 0..1, as sharpening or noise may leave, values are clipped
SAMPLES = 24  # along each axis
LOST = "preprocessing has dropped the image's MetaTensor or its meta, which says how it was moved"
CHUNK = 1 << 17  # values that stay in the cache


def moves_pixels(transform: object) -> bool:
    kinds = (transform if isinstance(transform, type) else type(transform)).__mro__
    return any(kind.__module__.startswith(MOVING_MODULES) or kind.__name__ in MOVING_UTILITIES for kind in kinds)


def check_invertible(transforms: Iterable[object]) -> None:
    for name in (type(transform).__name__ for transform in transforms if moves_pixels(transform)):
        if name not in INVERTED:
            raise InputError(f"{name} moves pixels in a way that cannot be undone; use {', '.join(INVERTED)}")


def check_postprocessing(transforms: Iterable[object]) -> None:
    for transform in transforms:
        if moves_pixels(transform) or type(transform).__name__ == "Invertd":
            raise InputError(f"leave {type(transform).__name__} out: postprocessing undoes each move by itself")


def as_array(image: Any) -> np.ndarray:
    if isinstance(image, Tensor):
        image = image.as_subclass(Tensor).detach().cpu()
        return (image.float() if image.is_floating_point() else image).numpy()
    return np.asarray(image)


def as_loaded_image(pixels: Tensor) -> MetaTensor:
    """It carries a sample of itself, by which `way_back` knows a move that the affine has missed."""
    return MetaTensor(
        pixels, meta={"original_channel_dim": 0, "loaded": _sample(pixels), "loaded_size": pixels.numel()}
    )


def _sample(image: Tensor) -> np.ndarray:
    places = np.ix_(*(np.linspace(0, length - 1, SAMPLES).round().astype(int) for length in image.shape[1:]))
    return image[0].as_subclass(Tensor).detach().cpu().numpy()[places].astype(np.float32)


def _likeness(first: np.ndarray, second: np.ndarray) -> float:
    with np.errstate(invalid="ignore", divide="ignore"):
        return float(np.nan_to_num(np.corrcoef(first.ravel(), second.ravel())[0, 1]))


def _flips(axes: int) -> list[tuple[int, ...]]:
    return [flipped for count in range(axes + 1) for flipped in itertools.combinations(range(axes), count)]


def from_bytes(image: Tensor) -> Tensor:
    return image.float().div_(255) if image.dtype == torch.uint8 else image


def to_bytes(image: Tensor) -> Tensor:
    """The networks know 8-bit images, which also resize several times faster. The layout in memory is kept."""
    if not isinstance(image, Tensor):
        raise InputError(LOST, code="bad_config")
    if (image := image.as_subclass(Tensor)).dtype == torch.uint8:
        return image
    order = image.dim_order()
    values = image.permute(order).reshape(-1)
    pixels = torch.empty_like(values, dtype=torch.uint8)
    size = CHUNK if image.is_cpu else len(values)
    for chunk, converted in zip(values.split(size), pixels.split(size), strict=True):
        low, high = chunk.aminmax()
        if not -OVERSHOOT <= low <= high <= 1 + OVERSHOOT:
            span = f"{values.min():.3g} to {values.max():.3g}"
            raise InputError(f"preprocessing gives values from {span}, and the network takes 0 to 1", code="bad_config")
        converted.copy_(chunk.mul(255).clamp_(0, 255).round_())
    return pixels.view([image.shape[axis] for axis in order]).permute(np.argsort(order).tolist())


def way_back(image: Tensor) -> np.ndarray:
    """The affine from the indices of a preprocessed image to those that it had when it was loaded."""
    if not isinstance(image, MetaTensor) or "loaded" not in image.meta:
        raise InputError(LOST, code="bad_config")
    axes = [*range(image.ndim - 1), -1]
    back = image.affine.numpy()[np.ix_(axes, axes)]
    if (
        image.is_floating_point()
        and image.numel() == image.meta["loaded_size"]
        and np.array_equal(back, np.eye(len(back)))
    ):
        sample, loaded = _sample(image), as_array(image.meta["loaded"])
        same, *flipped = (1 - abs(_likeness(np.flip(sample, axes), loaded)) for axes in _flips(sample.ndim))
        if same > 3 * min(flipped) + 0.01:
            raise InputError("preprocessing has flipped the image, and not its affine; use Flipd", code="bad_config")
    return back


def is_moved(image: Tensor, loaded_shape: Sequence[int]) -> bool:
    """A crop from the first pixel changes only the shape."""
    back = way_back(image)
    return tuple(image.shape) != tuple(loaded_shape) or not np.array_equal(back, np.eye(len(back)))


def check_unmoved(image: Tensor, shape: Sequence[int]) -> None:
    """Before labels join an image: its own labels would not have moved with it."""
    if is_moved(image, shape):
        raise InputError("a transform has moved the pixels of a training image away from its labels")


def is_from_stock_reader(image: object) -> bool:
    return isinstance(image, MetaTensor) and "filename_or_obj" in image.meta


def aligned(image: Any, reference: np.ndarray) -> np.ndarray:
    """A stock reader's image, with its axes as our reader has them. MONAI's swap them, and ignore EXIF rotation."""
    for name in (operation["class"] for operation in image.applied_operations):
        if moves_pixels(getattr(monai.transforms, name, object)):
            raise InputError(f"{name} has moved the image since it was read; give it as read, or as a plain array")
    values, plain = as_array(image).squeeze(), reference.squeeze()
    sample = tuple(slice(None, None, max(1, length // 64)) for length in plain.shape)
    turned = [values.transpose(order) for order in itertools.permutations(range(values.ndim))]
    turned = [part[..., :3] if plain.shape[-1] == 3 else part for part in turned]  # without alpha
    flips = _flips(2) if plain.ndim == 2 or plain.shape[-1] == 3 else [()]  # only pictures have an EXIF rotation
    candidates = [np.flip(part, axes) for part in turned if part.shape == plain.shape for axes in flips]
    if not candidates:
        raise InputError(f"its shape, {values.shape}, is not its file's, {plain.shape}; give a plain array")
    return max(candidates, key=lambda part: _likeness(part[sample], plain[sample])).reshape(reference.shape)
