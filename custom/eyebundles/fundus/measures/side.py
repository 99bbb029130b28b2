"""Which eye a photograph shows, and what needs both eyes."""

import math
from collections.abc import Sequence

from eyebundles.fundus.inference.views import Circle

MIN_SIDE_LOGIT = 2.5  # where the disc's position agrees
MIN_LONE_SIDE_LOGIT = 4.0  # where it says nothing; below this, some disc-centred training photographs looked wrong


def side_by_position(disc: Circle, field_shape: Sequence[int]) -> str | None:
    """The side if the photograph is centred on the macula, where a right eye's disc lies on the right."""
    across = disc.column - field_shape[1] / 2
    if abs(across) < max(0.17 * max(field_shape), disc.diameter):
        return None
    return "right" if across > 0 else "left"


def side_in_image(right_eye_logit: float | None, disc: Circle, field_shape: Sequence[int]) -> str | None:
    """The side where the network is sure of it from the disc's anatomy, and the disc's position does not disagree.

    Position alone is not enough: a photograph of the nasal retina has the disc on the other side.
    """
    if right_eye_logit is None:
        return None
    side = "right" if right_eye_logit > 0 else "left"
    least = {side: MIN_SIDE_LOGIT, None: MIN_LONE_SIDE_LOGIT}.get(side_by_position(disc, field_shape), math.inf)
    return side if abs(right_eye_logit) >= least else None
