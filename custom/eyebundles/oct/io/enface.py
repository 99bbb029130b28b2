"""Pictures of a volume from above. Their colour scales are fixed, so that eyes and visits can be compared."""

import math
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from eyebundles.oct.measures.placement import orientation
from eyebundles.oct.measures.regions import ETDRS_RADII_UM
from eyebundles.oct.types import DrusenPrediction

SIDE_PX = 480
MARGIN_PX = 24
NO_RETINA_COLOUR = (90, 90, 90)


class Scale(NamedTuple):
    """Colours at evenly spaced values from `low_um` to `high_um`."""

    title: str
    low_um: int
    high_um: int
    colours: tuple[tuple[int, int, int], ...]

    def paint(self, values_um: np.ndarray) -> Image.Image:
        stops = np.linspace(self.low_um, self.high_um, len(self.colours))
        pixels = np.stack([np.interp(values_um, stops, channel) for channel in zip(*self.colours, strict=True)], -1)
        return Image.fromarray(np.where(np.isnan(pixels), NO_RETINA_COLOUR, pixels).astype(np.uint8))


DRUSEN = Scale("drusen height", 0, 120, ((20, 20, 20), (190, 90, 0), (255, 200, 0), (255, 255, 220)))
THICKNESS = Scale("thickness", 150, 450, ((40, 10, 90), (40, 100, 160), (40, 170, 120), (230, 220, 50), (220, 60, 40)))


def draw_maps(result: DrusenPrediction, shown: int) -> list[Image.Image]:
    """Drusen height and retinal thickness, with the `shown` B-scan marked, under the ETDRS grid around any fovea."""
    assert result.surfaces and result.drusen_height is not None
    maps = {DRUSEN: result.drusen_height, THICKNESS: result.surfaces.thickness_px}
    return [_draw_map(result, values, scale, shown) for scale, values in maps.items()]


def _draw_map(result: Any, values_px: np.ndarray, scale: Scale, shown: int) -> Image.Image:
    spacing, row_um, (bscans, ascans) = result.scan.layout.spacing, result.row_um, values_px.shape
    aspect = ascans * spacing.ascan_um / (bscans * spacing.bscan_um) if spacing.ascan_area_mm2 else 1
    width, height = math.ceil(SIDE_PX * min(1, aspect)), math.ceil(SIDE_PX / max(1, aspect))
    picture = scale.paint(values_px * row_um).resize((width, height), Image.Resampling.NEAREST)
    draw, row = ImageDraw.Draw(picture), (shown + 0.5) * height / bscans
    draw.line((0, row, width, row), (0, 200, 255))
    if (fovea := result.fovea) is not None:
        centre = np.array([(fovea.ascan + 0.5) * width / ascans, (fovea.bscan + 0.5) * height / bscans])
        radii = np.multiply(ETDRS_RADII_UM, width / (ascans * spacing.ascan_um))
        for radius in radii:
            draw.ellipse((*(centre - radius), *(centre + radius)), outline="white")
        for diagonal in np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]]) / math.sqrt(2):
            draw.line((*(centre + radii[0] * diagonal), *(centre + radii[-1] * diagonal)), "white")
    if orientation(result.scan.placement, result.scan.layout)[1].first_bscan == "inferior":
        picture = picture.transpose(Image.Transpose.FLIP_TOP_BOTTOM)

    panel = Image.new("RGB", (SIDE_PX + MARGIN_PX // 2, SIDE_PX + MARGIN_PX))
    panel.paste(picture, (panel.width - (SIDE_PX + width) // 2, panel.height - (SIDE_PX + height) // 2))
    panel.paste(scale.paint(np.tile(np.linspace(scale.low_um, scale.high_um, 160), (12, 1))), (panel.width - 170, 6))
    low, high = (round(value / (1 if spacing.depth_um else row_um)) for value in (scale.low_um, scale.high_um))
    legend = f"{scale.title}, {low} to {high} {'microns' if spacing.depth_um else 'px'}"
    ImageDraw.Draw(panel).text((MARGIN_PX // 2, 3), legend, "white", ImageFont.load_default(15))
    return panel
