"""Large random arrays for augmentation."""

import numpy as np


def quick(random: np.random.RandomState) -> np.random.Generator:
    """A generator seeded from a transform's own. That legacy one takes thrice as long over an image of noise."""
    return np.random.default_rng(random.randint(2**31))


def normal_noise(random: np.random.RandomState, shape: tuple[int, ...], spread: float = 1.0) -> np.ndarray:
    return quick(random).standard_normal(shape, np.float32) * np.float32(spread)
