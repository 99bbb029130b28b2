"""The picture of a photograph's result."""

from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from eyebundles.fundus.inference.masks import on_photograph
from eyebundles.fundus.inference.views import Square, cut_bytes
from eyebundles.fundus.measures.disc import ANGLES_DEG, CUP, RIM
from eyebundles.fundus.measures.regions import bounding_box, eroded
from eyebundles.fundus.types import GlaucomaPrediction

PANEL_PX = 384
CHART_BOX = 2 * PANEL_PX + 44, 44, 3 * PANEL_PX - 34, PANEL_PX - 34  # left, top, right, bottom
FONT = ImageFont.load_default(15)
OUTLINE_COLOURS = {RIM: (0, 255, 120), CUP: (0, 110, 255)}


def draw_overlay(result: GlaucomaPrediction) -> Image.Image:
    """The field with the close-up's place marked, the close-up with its outlines, and the rim profile."""
    assert result.photograph and result.square and result.rim_profile and result.mask is not None
    image, square = result.photograph.pixels, result.square
    whole = Square.holding(image)
    field, close_up = (cut_bytes(image, part, PANEL_PX).permute(1, 2, 0).numpy() for part in (whole, square))
    top, left, side = on_photograph(square, result.photograph.frame)
    mask = Image.fromarray(result.mask).transform(
        (PANEL_PX, PANEL_PX), Image.Transform.EXTENT, (left, top, left + side, top + side)
    )
    for lowest, colour in OUTLINE_COLOURS.items():
        region = np.asarray(mask) >= lowest
        box = bounding_box(region)
        close_up[box][region[box] & ~eroded(region[box], 2, diagonal=True)] = colour

    picture = _empty_overlay(result.side).copy()
    for index, panel in enumerate((field, close_up)):
        picture.paste(Image.fromarray(panel), (index * PANEL_PX, 0))
    draw, zoom = ImageDraw.Draw(picture), PANEL_PX / whole.side
    x, y = (square.left - whole.left) * zoom, (square.top - whole.top) * zoom
    draw.rectangle((x, y, min(x + square.side * zoom, PANEL_PX), y + square.side * zoom), outline="white")
    figures = {"CDR": result.vertical_cdr, "glaucoma": result.glaucoma_probability}
    caption = [f"{name} {value:.2f}" for name, value in figures.items() if value is not None]
    caption += [f"{result.side or 'unknown'} eye", result.status]
    draw.rectangle((PANEL_PX, 0, 2 * PANEL_PX, 24), fill="black")
    draw.text((PANEL_PX + 6, 3), "   ".join(caption), "white", FONT)
    _draw_rim_profile(draw, result.rim_profile.ratios)
    return picture


@cache
def _empty_overlay(side: str | None) -> Image.Image:
    """Black but for the chart's axes."""
    picture, (left, top, right, bottom) = Image.new("RGB", (3 * PANEL_PX, PANEL_PX)), CHART_BOX
    draw = ImageDraw.Draw(picture)
    first, second = {"right": ("nasal", "temporal"), "left": ("temporal", "nasal"), None: ("right", "left")}[side]
    draw.text((left, 3), "rim width / disc diameter", "white", FONT)
    for ratio in np.arange(0, 0.51, 0.1):
        y = bottom + (top - bottom) * ratio / 0.5
        draw.line((left, y, right, y), (70, 70, 70))
        draw.text((left - 8, y), f"{ratio:.1f}", "white", FONT, anchor="rm")
    for quarter, name in enumerate(("superior", first, "inferior", second, "superior")):
        draw.text((left + (right - left) * quarter / 4, bottom + 8), name, "white", FONT, anchor="mt")
    return picture


def _draw_rim_profile(draw: ImageDraw.ImageDraw, ratios: np.ndarray) -> None:
    """The rim's width over the disc's diameter, on a fixed scale, clockwise from the top."""
    left, top, right, bottom = CHART_BOX
    ratios = np.resize(ratios, len(ANGLES_DEG) + 1).clip(max=0.52)
    points = np.column_stack([np.linspace(left, right, len(ratios)), bottom + (top - bottom) * ratios / 0.5])
    draw.line(points.ravel().tolist(), OUTLINE_COLOURS[RIM], 2)
