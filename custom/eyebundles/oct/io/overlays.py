"""The pictures of a finished scan."""

import math
from itertools import accumulate

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from eyebundles.core.errors import InputError
from eyebundles.oct.inference.grid import prepare_bscan, resample_lines
from eyebundles.oct.inference.surfaces import SURFACE_NAMES, Surfaces
from eyebundles.oct.io.enface import draw_maps
from eyebundles.oct.measures.drusen import DRUSEN, label_volume
from eyebundles.oct.types import DrusenPrediction

LINE_COLOURS = {"ilm": (0, 200, 255), "rpe": (255, 70, 70), "bm": (0, 255, 120)}
DRUSEN_COLOUR = np.array([255, 200, 0])
SHEET_BSCANS, SHEET_COLUMNS, TILE_WIDTH_PX = 14, 4, 320


def draw_overlay(result: DrusenPrediction, index: int | None) -> Image.Image:
    """A B-scan with its surfaces, by default that with the most drusen or the middle one; beside it, en-face maps."""
    height, scan, surfaces = result.drusen_height, result.scan, result.surfaces
    assert height is not None and scan and surfaces
    load, bscans = np.nansum(height, 1), len(height)
    if index is None:
        index = int(load.argmax()) if load.any() else bscans // 2
    elif not 0 <= index < bscans:
        raise InputError(f"bscan is {index}; use 0 to {bscans - 1}")
    shown = slice(index, index + 1)
    bscan = prepare_bscan(scan.voxels[index], scan.layout.shape[1:])
    picture = _draw_bscan(bscan, surfaces.of_bscans(shown), height[shown])
    if bscans > 1:
        panels = [picture, *draw_maps(result, index)]
        picture = Image.new("RGB", (sum(panel.width for panel in panels), max(panel.height for panel in panels)))
        for panel, left in zip(panels, accumulate((panel.width for panel in panels), initial=0), strict=False):
            picture.paste(panel, (left, 0))
    volume = result.drusen_volume_mm3
    caption = f"B-scan {index + 1} of {bscans}   " + ("" if volume is None else f"drusen {volume:.4f} cubic mm   ")
    ImageDraw.Draw(picture).text((6, 3), caption + result.status, "white", ImageFont.load_default(15))
    return picture


def draw_bscan_sheet(result: DrusenPrediction) -> Image.Image:
    """Evenly spaced B-scans of a volume, and those with the most fluid and the least retina, cut to the retina."""
    height, scan, outline, row_um = result.drusen_height, result.scan, result.outline, result.row_um
    assert height is not None and scan and outline and row_um
    surfaces, (bscans, depth, _) = outline.surfaces, scan.layout.shape
    worst = [np.isnan(height).sum(1).argmax(), 0 if outline.fluid is None else outline.fluid.sum(1).argmax()]
    shown = np.unique([*np.linspace(0, bscans - 1, SHEET_BSCANS).round().astype(int), *worst])
    top, bottom, margin = 0, depth, round(150 / row_um)
    if outline.has_lines:
        top = max(0, int(np.nanmin(np.fmin(surfaces.ilm, surfaces.rpe))) - margin)
        bottom = min(depth, int(np.nanmax(surfaces.bm)) + margin)
    size = TILE_WIDTH_PX, math.ceil((bottom - top) * row_um / 5)  # 5 µm a pixel
    sheet = Image.new("RGB", (SHEET_COLUMNS * size[0], math.ceil(len(shown) / SHEET_COLUMNS) * size[1]))
    zoom = size[1] / (bottom - top)
    for place, index in enumerate(shown):
        lines = resample_lines(np.stack([line[index] for line in (*vars(surfaces).values(), height)])[:, None], size[0])
        on_tile = Surfaces(*((lines[:3] - top + 0.5) * zoom - 0.5).clip(0, size[1] - 1))
        tile = _draw_bscan(prepare_bscan(scan.voxels[index, top:bottom], size[::-1]), on_tile, lines[3] * zoom)
        ImageDraw.Draw(tile).text((4, 2), f"B-scan {index + 1}", "white", ImageFont.load_default(13))
        sheet.paste(tile, (place % SHEET_COLUMNS * size[0], place // SHEET_COLUMNS * size[1]))
    return sheet


def _draw_bscan(bscan: Tensor, surfaces: Surfaces, height: np.ndarray) -> Image.Image:
    pixels = np.repeat(bscan.numpy()[..., None], 3, axis=2)
    drusen = label_volume(surfaces, height, len(bscan))[0] == DRUSEN
    pixels[drusen] = (pixels[drusen] + DRUSEN_COLOUR) // 2
    for name in SURFACE_NAMES:
        line = getattr(surfaces, name)[0]
        (columns,) = np.nonzero(np.isfinite(line))
        pixels[line[columns].round().astype(int), columns] = LINE_COLOURS[name]
    return Image.fromarray(pixels)
