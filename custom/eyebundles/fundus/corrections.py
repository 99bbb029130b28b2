"""A grader's mask in place of the network's."""

import numpy as np
from monai.transforms import Transform

from eyebundles.case import Case
from eyebundles.errors import InputError
from eyebundles.fundus.labels import read_mask
from eyebundles.fundus.regions import bounding_box, strongest_region
from eyebundles.fundus.review import OUTLINE_DOUBTS
from eyebundles.fundus.views import Square

FROM_THE_NETWORK = ("glaucoma_probability", "refer", "referral_threshold", "side", "side_source")
DISC_DIAMETERS = 2  # the side of the close-up in the overlay


class UseCorrectedMaskd(Transform):
    """Fills `pred` and `square` as `DrawMaskd` does. What no mask can give stays as the `automatic` row has it."""

    def __call__(self, data: Case) -> Case:
        if "mask" not in data["corrections"]:
            raise InputError("a photograph is corrected through its mask")
        frame, automatic = data["frame"], data["automatic"]["row"]
        try:
            mask = read_mask(data["corrections"]["mask"], frame.shape)
        except InputError as error:
            raise InputError(f"the corrected mask {error.reason}") from error
        box = bounding_box(mask)
        if not mask[box].size:
            raise InputError("the corrected mask holds no disc")
        row, column = ((axis.start + axis.stop) / 2 / frame.scale for axis in box)
        side = DISC_DIAMETERS * max(mask[box].shape) / frame.scale
        regions = {"disc": mask[box] > 0, "cup": mask[box] > 1}
        doubts = [
            f"the corrected {name} has holes or stray pixels, which count as drawn"
            for name, region in regions.items()
            if not np.array_equal(strongest_region(region.astype(np.float32)), region)
        ]
        doubts += [] if regions["cup"].any() else ["the corrected mask holds no cup"]
        doubts += [doubt for doubt in data["automatic"]["doubts"] if doubt not in OUTLINE_DOUBTS]
        result = {name: automatic[name] for name in FROM_THE_NETWORK} | {"device": data["device"]}
        for source, stated in (("list", data["listed"].get("side")), ("header", data["header_side"])):
            if stated and not result["side"]:  # a failed row has none
                result |= {"side": stated, "side_source": source}
        has_probability = automatic["glaucoma_probability"] is not None
        return data | {
            "pred": mask,
            "square": Square.around(row - frame.top, column - frame.left, side),
            "result": result,
            "doubts": doubts,
            "notes": ["the probability is the automatic one"] * has_probability,
        }
