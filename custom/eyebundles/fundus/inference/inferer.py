"""Looking twice: at the whole photograph to find the disc, then at the disc."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from eyebundles.core.errors import InputError
from eyebundles.core.findings import Finding, doubt
from eyebundles.core.pipeline import FramingInferer
from eyebundles.core.runtime import device_of, to_device
from eyebundles.core.tensors import to_bytes
from eyebundles.fundus.inference.looks import as_pred, close_up_of, sighting_of
from eyebundles.fundus.inference.views import Square, cut_bytes
from eyebundles.fundus.measures.calibration import Calibration
from eyebundles.fundus.measures.review import MAX_MISFIT
from eyebundles.fundus.networks.output import mirror_output, split_output
from eyebundles.fundus.types import CloseUp, Look, Sighting

MAX_CLOSE_UPS = 3


class LookInferer(FramingInferer):
    """What the shipped way of looking and the paper's share."""

    def outputs(self, views: Tensor, network: nn.Module) -> tuple[Tensor, tuple[Finding, ...]]:
        """The regions alone, if the network saw other views than those that it was trained and calibrated on."""
        output, is_windowed = self.run(views, network)
        if output.shape[1] not in (3, 4, 5) or output.shape[2:] != views.shape[2:]:
            reason = f"the network gives {tuple(output.shape[1:])}; it needs 3 to 5 channels, of its input's size"
            raise InputError(reason, code="bad_config")
        windows = doubt("other_view", f"the network was made for views of {views.shape[-1]} px, and saw other windows")
        return (output[:, :3].cpu(), (windows,)) if is_windowed else (output.cpu(), ())


@dataclass
class TwoLookInferer(LookInferer):
    """Takes (3, rows, columns) images in 0..1. Each `pred` is the logits of a close-up, with its Look in the meta.

    The close-up spans `disc_diameters`, so the disc has one size whatever the camera's field. With `mirror`,
    its prediction is averaged with that of its mirror image, which makes left and right eyes score alike.
    A close-up that turns out to be badly framed is taken again around the disc that it shows.
    """

    view_px: int
    disc_diameters: float
    mirror: bool = field(default=True, kw_only=True)

    def __call__(self, inputs: Sequence[Tensor], network: nn.Module) -> list[Tensor]:  # type: ignore[override]
        images = list(map(to_bytes, inputs))
        sightings = {index: seen for index, seen in enumerate(self.locate(images, network)) if seen is not None}
        close_ups: list[CloseUp | None] = [None] * len(images)
        targets = {index: seen.disc for index, seen in sightings.items()}
        calibration = Calibration.of(network)
        for _ in range(MAX_CLOSE_UPS):
            if not targets:
                break
            squares = [Square.around(row, column, size * self.disc_diameters) for row, column, size in targets.values()]
            outputs, findings = self._look([images[index] for index in targets], squares, network, self.mirror)
            for index, square, output in zip(targets, squares, outputs.split(1), strict=True):
                regions, glaucoma, right_eye = split_output(output)
                side = None if right_eye is None else right_eye.item()
                look = Look(square, regions[0], glaucoma.item(), side, calibration, findings)
                close_up = close_up_of(look, sightings[index], targets[index])
                # Each retake of a "disc" that outgrows the image would multiply the view, and its memory.
                close_ups[index] = close_up if close_up and close_up.disc.diameter < max(images[index].shape) else None
            targets = {index: up.disc for index in targets if (up := close_ups[index]) and up.misfit > MAX_MISFIT}
        return list(map(as_pred, close_ups))

    def locate(self, images: Sequence[Tensor], network: nn.Module) -> list[Sighting | None]:
        """In 8-bit images."""
        squares = [Square.holding(image) for image in images]
        regions = split_output(self._look(images, squares, network, mirror=False)[0]).regions
        return list(map(sighting_of, 1 - regions.softmax(1)[:, 0].numpy(), squares, strict=True))

    def _look(
        self, images: Sequence[Tensor], squares: Sequence[Square], network: nn.Module, mirror: bool
    ) -> tuple[Tensor, tuple[Finding, ...]]:
        views = torch.stack([cut_bytes(*pair, self.view_px) for pair in zip(images, squares, strict=True)])
        views = to_device(views.contiguous(), device_of(network)).float().div_(255)
        if not mirror:
            return self.outputs(views, network)
        both, findings = self.outputs(torch.cat([views, views.flip(-1)]), network)
        output, mirrored = both.chunk(2)
        return (output + mirror_output(mirrored)) / 2, findings
