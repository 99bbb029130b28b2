"""Whether neighbouring B-scans show neighbouring retina, as they do in one scan of one eye.

Two B-scans are compared strip by strip, each at its best shift in depth, so that eye movement and tilt do not count.
Their distance is the percentage of correlation that is lost, beyond what each one's own noise explains.
The limits were set on rasters of the training sets, 30 µm to about 1 mm apart.
A copy is known by its speckle, which no two recordings share.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import fft

from eyebundles.oct.inference.grid import prepare_bscan

ROWS, STRIPS = 192, 24
SAMPLED_ASCANS = 96  # at least, in each half of a B-scan
SAMPLED_ROWS = 96  # for the speckle, where a B-scan has that many pairs
MIN_RELIABILITY = 0.8  # of a strip that shows tissue: the share of its variance that is not noise
MIN_BREAK = 2.5  # a saccade in a dense raster stays below this distance
UNRELATED = 11.0  # neighbours in the sparsest rasters stay below this one
BREAK_RATIO = 3.5  # to the steps nearby
MIRROR_RATIO = 1.5  # enough where the next B-scan fits better mirrored, as a fellow eye's does
REPEAT_SHARE = 0.5  # of a step, within which two B-scans show the same place
MIN_REPEAT_STEP = 0.5  # in a denser or featureless raster, all B-scans are alike
SAME_SPECKLE = 0.45  # real neighbours correlate by under 0.1, and a copy saved as a JPEG of quality 50 by over 0.6
NEARBY_STEPS = 3  # on each side
MOST_NAMED = 3


@dataclass(frozen=True)
class Strips:
    """A B-scan's mean A-scans, as spectra of unit length."""

    spectra: np.ndarray
    reliability: np.ndarray

    @classmethod
    def of(cls, bscan: np.ndarray) -> Strips:
        """Noise is what two interleaved sets of A-scans do not share."""
        step = max(2, bscan.shape[1] // SAMPLED_ASCANS)
        halves = np.array(
            [prepare_bscan(bscan[:, start::step], (ROWS, STRIPS)).numpy().T for start in (0, step // 2)], np.float32
        )
        halves -= np.median(halves[..., ::4])
        whole, (first, second) = np.maximum(halves.sum(0), 0), np.maximum(halves, 0)
        energy = np.square(whole).sum(1) + 1
        reliability = 1 - np.square(first - second).sum(1) / energy
        is_blank = np.ptp(whole, axis=1) < 0.2 * whole.max() + 1
        return cls(fft.rfft(whole / np.sqrt(energy)[:, None], 2 * ROWS), np.where(is_blank, 0, reliability))

    def mirrored(self) -> Strips:
        return Strips(self.spectra[::-1], self.reliability[::-1])

    def distance(self, other: Strips) -> float:
        """0 where they share too little tissue to tell."""
        shared = np.minimum(self.reliability, other.reliability) > MIN_RELIABILITY
        if shared.mean() < 0.25:
            return 0.0
        correlation = fft.irfft(self.spectra[shared] * other.spectra[shared].conj()).max(1)
        attainable = np.sqrt(self.reliability[shared] * other.reliability[shared])
        return float(100 * (1 - np.mean(correlation / attainable)))


def find_breaks(scan: np.ndarray) -> list[tuple[int, int]]:
    """The B-scans on each side of every place where another scan seems to start. Blinks are passed over."""
    return _breaks(_with_retina(scan))


def continuity_doubts(scan: np.ndarray, names: Sequence[str]) -> list[str]:
    """`names` are the B-scans', for the message."""

    def named(pairs: list[tuple[int, int]], word: str) -> str:
        places = ", ".join(f"{word} {names[before]} and {names[after]}" for before, after in pairs[:MOST_NAMED])
        return places + f" and in {len(pairs) - MOST_NAMED} more places" * (len(pairs) > MOST_NAMED)

    shown, doubts = _with_retina(scan), []
    speckles = pairwise(_speckle(scan[index]) for index in shown)
    if copies := [pair for pair, both in zip(pairwise(shown), speckles, strict=True) if _is_copy(*both)]:
        doubts.append(f"the same picture stands twice, {named(copies, 'as')}: keep each B-scan once")
    for _, copy in copies:  # or the steps between the others would seem to be leaps
        del shown[copy]
    if breaks := _breaks(shown):
        doubts.append(f"another scan seems to start {named(breaks, 'between')}: is this one volume of one eye?")
    return doubts


def _with_retina(scan: np.ndarray) -> dict[int, Strips]:
    return {
        index: strips
        for index, strips in enumerate(map(Strips.of, scan if len(scan) > 1 else ()))
        if np.mean(strips.reliability > MIN_RELIABILITY) > 0.5
    }


def _speckle(bscan: np.ndarray) -> np.ndarray:
    """Whether each block of 2 x 2 pixels is brighter or darker than the next, which outlasts compression."""
    step, width = max(2, len(bscan) // SAMPLED_ROWS), bscan.shape[1] // 4 * 4
    rows = np.nan_to_num(np.add(bscan[:-1:step, :width], bscan[1::step, :width], dtype=np.float32), posinf=0, neginf=0)
    return np.sign(rows[:, ::4] + rows[:, 1::4] - rows[:, 2::4] - rows[:, 3::4])


def _is_copy(first: np.ndarray, second: np.ndarray) -> bool:
    """Most of the width must agree, as an export may put the same fundus picture beside every B-scan."""
    parts = np.array_split(first * second, 8, axis=1)
    correlations = [part.sum() / count for part in parts if (count := np.count_nonzero(part))]
    return bool(correlations and np.quantile(correlations, 0.25) > SAME_SPECKLE)


def _breaks(shown: dict[int, Strips]) -> list[tuple[int, int]]:
    bscans, places = list(shown.values()), list(pairwise(shown))
    steps = [before.distance(after) for before, after in pairwise(bscans)]
    breaks = [index for index in range(len(steps)) if _is_leap(bscans, steps, index)]
    return [places[index] for index in breaks or _repeat(bscans, steps)]


def _is_leap(bscans: list[Strips], steps: list[float], index: int) -> bool:
    if not MIN_BREAK < steps[index] <= UNRELATED:
        return steps[index] > UNRELATED
    nearby = steps[max(0, index - NEARBY_STEPS) : index] + steps[index + 1 : index + 1 + NEARBY_STEPS]
    # One poor B-scan is no break: those beyond it must differ too.
    pairs = [
        (before, after) for before in bscans[max(0, index - 1) : index + 1] for after in bscans[index + 1 : index + 3]
    ]
    across = min(before.distance(after) for before, after in pairs)
    if not nearby or across < MIN_BREAK:
        return False
    is_fellow = all(before.distance(after.mirrored()) < before.distance(after) for before, after in pairs)
    return across > (MIRROR_RATIO if is_fellow else BREAK_RATIO) * float(np.median(nearby))


def _repeat(bscans: list[Strips], steps: list[float]) -> list[int]:
    """A macula's top and bottom are alike, so a second scan of it may start without a leap. It repeats the first."""
    starts = range(3, len(bscans) - 2)
    if not starts or (step := np.median(steps)) < MIN_REPEAT_STEP:
        return []
    for start in sorted(starts, key=lambda start: bscans[0].distance(bscans[start]))[:3]:
        again = [first.distance(second) for first, second in zip(bscans, bscans[start:], strict=False)]
        if np.median(again) < REPEAT_SHARE * step:
            return [start - 1]
    return []
