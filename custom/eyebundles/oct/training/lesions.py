"""Drusen and fluid of known shape, warped into real patches, so that their labels are exact. See `augment`."""

import itertools

import numpy as np
from monai.transforms import RandomizableTransform
from scipy import ndimage

from eyebundles.core.case import Case
from eyebundles.core.noise import normal_noise

HALF_BAND = 3  # rows from the `rpe` line to either edge of the bright band
OUTER_SEGMENTS = 14  # rows from the `rpe` line to above the ellipsoid zone
TYPICAL_THICKNESS = 75


class RandDrusend(RandomizableTransform):
    """Lifts the RPE off BM: in a few domes, up to confluent ones, or in a carpet of small drusen on a thin deposit."""

    def __init__(self, prob: float, carpet_share: float = 0.6) -> None:
        super().__init__(prob)
        self.carpet_share = carpet_share

    def __call__(self, data: Case) -> Case:
        self.randomize(None)
        if not self._do_transform or not _has_room(data["label"]):
            return data
        ilm, rpe, bm = data["label"][0], _filled(data["label"][1]), _filled(data["label"][2])
        image, random = data["image"][0], self.R
        rows, columns = np.arange(len(image), dtype=np.float32)[:, None], np.arange(len(bm))
        is_carpet = random.random() < self.carpet_share
        lift = self._carpet(len(bm)) if is_carpet else self._domes(len(bm))

        # The photoreceptors bridge small drusen, and the inner retina only follows tall and wide ones.
        bridge = ndimage.gaussian_filter1d(lift, random.uniform(0.5, 5)) * random.uniform(0.5, 1)
        outer_lift = np.maximum(bridge, lift - random.uniform(2, 6))
        inner_lift = ndimage.gaussian_filter1d(lift, 8) * np.clip(lift.max() / 55, 0.1, 0.8)
        top = np.minimum(_filled_ilm(ilm, rpe) - inner_lift, rpe - outer_lift - 2 * OUTER_SEGMENTS)
        seam = np.minimum(rpe + HALF_BAND, bm - 0.5)
        levels = [(rpe - HALF_BAND - lift, lift), (rpe - OUTER_SEGMENTS - outer_lift, outer_lift), (top, inner_lift)]
        lifted = _lift_above(image, seam, levels)

        band = ndimage.gaussian_filter1d(ndimage.map_coordinates(image, [rpe, columns], order=1, mode="nearest"), 4)
        content = band * (random.uniform(0.5, 0.95) if is_carpet else random.uniform(0.25, 0.8))
        content = content * (1 + _texture(random, image.shape, random.uniform(0.05, 0.3), random.uniform(0.6, 1.3)))
        inside = _ramp(rows, seam - lift - 1, seam - lift + 2) * _ramp(rows, seam, seam - 1) * _ramp(lift, 0, 2)
        shade = 1 - random.uniform(0, 0.45) * _ramp(lift, 0, 12) * _ramp(rows, seam - 3, seam - 2)
        new_ilm = np.where(top < ilm - inner_lift - 0.01, np.nan, ilm - inner_lift)  # where it was pushed further
        return _patch(data, (lifted + (content - lifted) * inside) * shade, [new_ilm, rpe - lift, bm])

    def _domes(self, width: int) -> np.ndarray:
        radii = 2.5 * 2 ** self.R.uniform(0, 4.7, self.R.randint(1, 5))
        return _highest_dome(self.R, width, radii, np.minimum(radii**0.7 * self.R.uniform(0.7, 3.2, len(radii)), 55))

    def _carpet(self, width: int) -> np.ndarray:
        radii = 2 * 2 ** self.R.uniform(0, 1.8, self.R.randint(4, width // 4))
        deposit = self.R.uniform(-0.5, 3) + _texture(self.R, (width,), 8, 20)
        return _highest_dome(self.R, width, radii, radii * self.R.uniform(0.3, 1.5, len(radii))) + deposit.clip(0)


class RandFluidd(RandomizableTransform):
    """Swells the retina around cysts, or detaches it over fluid or fibrous tissue; `fluid` is their mask."""

    def __call__(self, data: Case) -> Case:
        self.randomize(None)
        if not self._do_transform or not _has_room(data["label"]):
            return data
        image, ilm, rpe, random = data["image"][0], data["label"][0], _filled(data["label"][1]), self.R
        rows, width = np.arange(len(image), dtype=np.float32)[:, None], len(rpe)
        top, radius = _filled_ilm(ilm, rpe), random.uniform(12, 70, 1)
        lift = _highest_dome(random, width, radius, np.minimum(radius * random.uniform(0.2, 1.1), 60))
        darkness = np.quantile(image[::4, ::4], 0.1) + random.uniform(0, 0.4) ** 2
        if random.random() < 0.4:
            seam = ndimage.gaussian_filter1d(rpe, 1) - HALF_BAND - 1
            inner_lift = ndimage.gaussian_filter1d(lift, 6) * random.uniform(0.6, 1)
            lifted = _lift_above(image, seam, [(seam - lift - OUTER_SEGMENTS, lift), (top - inner_lift, inner_lift)])
            fluid = _ramp(rows, seam - lift - 1, seam - lift + 1) * _ramp(rows, seam, seam - 2) * _ramp(lift, 1, 4)
            if random.random() < 0.3:
                darkness = np.quantile(image[::4, ::4], 0.97) * random.uniform(0.55, 0.9)
        else:
            seam, inner_lift = rpe - OUTER_SEGMENTS - 4, lift * random.uniform(0.1, 1)
            lifted = _lift_above(image, seam, [(seam, 0 * lift), (0.75 * top + 0.25 * seam - inner_lift, inner_lift)])
            fluid = self._cysts(len(image), top - inner_lift + 7, seam, lift)
        content = darkness + _texture(random, image.shape, random.uniform(0.02, 0.1) + 0.2 * darkness)
        patch = _patch(data, lifted + (content - lifted) * fluid, [ilm - inner_lift, rpe, data["label"][2]])
        return patch | {"fluid": fluid.astype(np.float32)}

    def _cysts(self, depth: int, top: np.ndarray, bottom: np.ndarray, swelling: np.ndarray) -> np.ndarray:
        random, (rows, columns) = self.R, np.ogrid[:depth, : len(top)]
        wobble, cysts = _texture(random, (depth, len(top)), 1.2, 3), np.zeros((depth, len(top)))
        for column in random.choice(len(top), random.randint(1, 10), p=(swelling + 1e-3) / (swelling + 1e-3).sum()):
            room = max(bottom[column] - top[column], 10) / 2
            half_height = max(3, room * random.uniform(0.35, 1) ** 2)
            half_width = max(1.5, half_height * random.uniform(0.1, 0.55))
            row = top[column] + room + random.uniform(-1, 1) * (room - half_height)
            distance = np.hypot((rows - row) / half_height, (columns - column) / half_width) + wobble
            wall = 1 + random.uniform(1, 2.5) / half_width
            cysts = np.where(distance < wall, _ramp(distance, 1 + 0.6 / half_width, 1 - 0.6 / half_width), cysts)
        return cysts * _ramp(rows, top - 3, top) * _ramp(rows, bottom + 3, bottom)


def _lift_above(image: np.ndarray, seam: np.ndarray, levels: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """Moves what lies above `seam` up. `levels`, from the lowest, are each a new row and how far it has moved."""
    rows, lift = np.arange(len(image), dtype=np.float32)[:, None], levels[0][1]
    for (lower, below), (upper, above) in itertools.pairwise(levels):
        lift = lift + (above - below) * _ramp(rows, lower, np.minimum(upper, lower - 3))
    source = np.where(rows < seam, np.minimum(rows + lift, seam), rows).clip(0, len(image) - 1).astype(np.float32)
    row = np.minimum(source.astype(np.int32), len(image) - 2)
    place = row * len(seam) + np.arange(len(seam))
    upper, lower = image.take(place), image.take(place + len(seam))
    return upper + (lower - upper) * (source - row.astype(np.float32))


def _highest_dome(random: np.random.RandomState, width: int, radii: np.ndarray, heights: np.ndarray) -> np.ndarray:
    offsets = (np.arange(width)[:, None] - random.uniform(0, width, len(radii))) / radii
    return (heights * np.clip(1 - offsets**2, 0, None) ** random.uniform(0.7, 1.8, len(radii))).max(1)


def _has_room(label: np.ndarray) -> bool:
    return not np.isinf(label).any() and np.isfinite(label[1] + label[2]).mean() > 0.8


def _filled(line: np.ndarray) -> np.ndarray:
    known = np.flatnonzero(np.isfinite(line))
    return np.interp(np.arange(len(line)), known, line[known])


def _filled_ilm(ilm: np.ndarray, rpe: np.ndarray) -> np.ndarray:
    return _filled(ilm) if np.isfinite(ilm).any() else rpe - TYPICAL_THICKNESS


def _texture(random: np.random.RandomState, shape: tuple[int, ...], strength: float, grain: float = 0.7) -> np.ndarray:
    return ndimage.gaussian_filter(normal_noise(random, shape, strength), grain)


def _ramp(values: np.ndarray, zero: np.ndarray | float, one: np.ndarray | float) -> np.ndarray:
    return np.minimum(np.maximum(np.subtract(values, zero, dtype=np.float32) / np.float32(one - zero), 0), 1)


def _patch(data: Case, image: np.ndarray, lines: list[np.ndarray]) -> Case:
    label = np.where(np.isnan(data["label"]), np.nan, lines)
    return data | {"image": image[None].astype(np.float32), "label": label.astype(np.float32)}
