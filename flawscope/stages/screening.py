"""Fitting a map to what the user said counts: the ignored places, and the least defect size."""

import cv2
import numpy as np

from flawscope.arrays import Array

# A spot is measured this far up from the map's usual level. Low down it looks large, which is the safe side.
_FOOT = 0.3
_MAX_SPOTS = 32
_SHORTEST = 6  # cells: no spot on a map is shorter


def ignored_on(ignored: Array, size_hw: tuple[int, ...]) -> Array:
    """A uint8 mask, as bool at another size."""
    return cv2.resize(ignored, (size_hw[1], size_hw[0]), interpolation=cv2.INTER_AREA) > 127


def is_fine(least_cells: float) -> bool:
    """Whether defects matter that are smaller than any spot on a map."""
    return 0 < least_cells <= _SHORTEST


def for_least_size(heat: Array, least_cells: float) -> Array:
    """A score averages a patch and a half. Flaws below that are widened to fill it; where none matter, spots go."""
    if is_fine(least_cells):
        return cv2.dilate(heat, np.ones((5, 5), np.uint8))
    return without_spots(heat, least_cells) if least_cells else heat


def without_spots(heat: Array, least_cells: float) -> Array:
    """Level the highest spots, one by one, until the highest is at least that long."""
    heat, usual = heat.copy(), float(np.median(heat))
    for _ in range(_MAX_SPOTS):
        _, peak, _, at_xy = cv2.minMaxLoc(heat)
        foot = usual + _FOOT * (peak - usual)
        spot = np.zeros((heat.shape[0] + 2, heat.shape[1] + 2), np.uint8)
        flags = 8 | cv2.FLOODFILL_FIXED_RANGE | cv2.FLOODFILL_MASK_ONLY | 1 << 8
        _, _, _, (_, _, width, height) = cv2.floodFill(heat, spot, at_xy, (0,), (peak - foot,), (1,), flags)
        if np.hypot(width, height) >= least_cells:
            break
        # With its skirt, which is the map's blur. A wide flaw around a sharp peak reaches further, and stays.
        skirted = cv2.dilate(spot[1:-1, 1:-1], np.ones((5, 5), np.uint8)) > 0
        np.minimum(heat, (usual + foot) / 2, out=heat, where=skirted)
    return heat
