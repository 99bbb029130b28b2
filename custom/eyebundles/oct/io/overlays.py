"""The pictures of a finished scan."""

import math
from itertools import accumulate
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from eyebundles.core.case import Case, status_of
from eyebundles.oct.inference.grid import prepare_bscan, resample_lines
from eyebundles.oct.inference.surfaces import SURFACE_NAMES, Surfaces
from eyebundles.oct.io.enface import draw_maps
from eyebundles.oct.measures.drusen import DRUSEN, label_volume

LINE_COLOURS = {"ilm": (0, 200, 255), "rpe": (255, 70, 70), "bm": (0, 255, 120)}
DRUSEN_COLOUR = np.array([255, 200, 0])
SHEET_BSCANS, SHEET_COLUMNS, TILE_WIDTH_PX = 14, 4, 320


def write_overlay(case: Case, stem: Path) -> Path:
    """The B-scan with the most drusen, or else the middle one, with its surfaces; beside it, the en-face maps."""
    height, bscans = case["drusen_height"], case["layout"].shape[0]
    load = np.nansum(height, 1)
    index = int(load.argmax()) if load.any() else bscans // 2
    shown = slice(index, index + 1)
    bscan = prepare_bscan(case["scan"][index], case["layout"].shape[1:])
    picture = _draw_bscan(bscan, case["pred"].of_bscans(shown), height[shown])
    if bscans > 1:
        panels = [picture, *draw_maps(case, index)]
        picture = Image.new("RGB", (sum(panel.width for panel in panels), max(panel.height for panel in panels)))
        for panel, left in zip(panels, accumulate((panel.width for panel in panels), initial=0), strict=False):
            picture.paste(panel, (left, 0))
    volume = case["result"]["drusen_volume_mm3"]
    caption = f"B-scan {index + 1} of {bscans}   " + ("" if volume is None else f"drusen {volume:.4f} cubic mm   ")
    ImageDraw.Draw(picture).text((6, 3), caption + status_of(case), "white", ImageFont.load_default(15))
    path = Path(f"{stem}.jpg")
    picture.save(path, quality=90, subsampling=0)
    return path


def write_bscan_sheet(case: Case, stem: Path) -> Path | None:
    """Evenly spaced B-scans of a volume, and those with the most fluid and the least retina, cut to the retina."""
    surfaces, height, (bscans, depth, _) = case["pred"], case["drusen_height"], case["layout"].shape
    if bscans == 1:
        return None
    worst = [np.isnan(height).sum(1).argmax(), case["fluid"].sum(1).argmax() if "fluid" in case else 0]
    shown = np.unique([*np.linspace(0, bscans - 1, SHEET_BSCANS).round().astype(int), *worst])
    margin = round(150 / case["row_um"])
    top = max(0, int(np.nanmin(np.fmin(surfaces.ilm, surfaces.rpe))) - margin)
    bottom = min(depth, int(np.nanmax(surfaces.bm)) + margin)
    size = TILE_WIDTH_PX, math.ceil((bottom - top) * case["row_um"] / 5)  # 5 µm a pixel
    sheet = Image.new("RGB", (SHEET_COLUMNS * size[0], math.ceil(len(shown) / SHEET_COLUMNS) * size[1]))
    zoom = size[1] / (bottom - top)
    for place, index in enumerate(shown):
        lines = resample_lines(np.stack([line[index] for line in (*vars(surfaces).values(), height)])[:, None], size[0])
        on_tile = Surfaces(*((lines[:3] - top + 0.5) * zoom - 0.5).clip(0, size[1] - 1))
        tile = _draw_bscan(prepare_bscan(case["scan"][index, top:bottom], size[::-1]), on_tile, lines[3] * zoom)
        ImageDraw.Draw(tile).text((4, 2), f"B-scan {index + 1}", "white", ImageFont.load_default(13))
        sheet.paste(tile, (place % SHEET_COLUMNS * size[0], place // SHEET_COLUMNS * size[1]))
    path = Path(f"{stem}.jpg")
    sheet.save(path, quality=85, subsampling=0)
    return path


def _draw_bscan(bscan: Tensor, surfaces: Surfaces, height: np.ndarray) -> Image.Image:
    pixels = np.repeat(bscan.numpy()[..., None], 3, axis=2)
    drusen = label_volume(surfaces, height, len(bscan))[0] == DRUSEN
    pixels[drusen] = (pixels[drusen] + DRUSEN_COLOUR) // 2
    for name in SURFACE_NAMES:
        line = getattr(surfaces, name)[0]
        (columns,) = np.nonzero(np.isfinite(line))
        pixels[line[columns].round().astype(int), columns] = LINE_COLOURS[name]
    return Image.fromarray(pixels)
