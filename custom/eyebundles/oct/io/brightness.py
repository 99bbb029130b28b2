"""Bringing raw reflectance to the display scale that the network knows."""

import numpy as np

# Shares of the bright RPE's value. Reflectance spans four decades, of which a display shows the logarithm or a root.
MAX_LINEAR_NOISE, MAX_LINEAR_TISSUE = 0.0035, 0.25
INVALID = 1e30  # Heidelberg marks unscanned pixels with the largest float32


def from_linear(bscan: np.ndarray, peak: float = 1.0) -> np.ndarray:
    """The fourth root, as HEYEX shows it, in 8 bits. Heidelberg's values reach 1, and far more is unscanned."""
    valid = np.where((bscan > 0) & (bscan < 1.5 * peak), bscan, 0).astype(np.float32) / peak
    return (np.sqrt(np.sqrt(valid.clip(max=1))) * 255).round().astype(np.uint8)


def on_display_scale(scan: np.ndarray) -> np.ndarray:
    """A scan of more than 8 bits may be raw reflectance, in which all but the RPE is nearly black."""
    if scan.dtype.itemsize == 1:
        return scan
    sample = scan[:: max(1, len(scan) // 8), ::2, ::4]
    sample = sample[sample < INVALID]
    if not (positive := sample[sample > 0]).size:
        return scan
    noise, (low, tissue, high) = np.percentile(positive, 25), np.percentile(sample, [5, 90, 99.5])
    if not (-0.01 * high < low and noise < MAX_LINEAR_NOISE * high and tissue < MAX_LINEAR_TISSUE * high):
        return scan
    peak = max(float(bscan[bscan < INVALID].max(initial=0)) for bscan in scan)
    return np.stack([from_linear(bscan, peak) for bscan in scan])
