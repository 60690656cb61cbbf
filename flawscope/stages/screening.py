"""Fitting a map to what the user said counts: the ignored places, and the least defect size."""

from collections.abc import Sequence

import cv2
import numpy as np

from flawscope.arrays import Array

# A spot is measured this far up from the map's usual level. Low down it looks large, which is the safe side.
_FOOT = 0.3
_MAX_SPOTS = 32
_BLUR = 16  # map pixels
_LEAST_REACH, _PLAIN = 6, 80  # px; grey levels
_SHORTEST = 6  # map pixels: no spot on a map is shorter


def ignored_on(ignored: Array, size_hw: Sequence[int]) -> Array:
    """A uint8 mask, as bool at another size."""
    return cv2.resize(ignored, (size_hw[1], size_hw[0]), interpolation=cv2.INTER_AREA) > 127


def is_fine(least_size: float) -> bool:
    """Whether defects matter that are smaller than any spot on a map."""
    return 0 < least_size <= _SHORTEST


def blurred(least_size: float) -> float:
    """The least size on the map of a check for gross faults, where all looks larger and nothing fine shows."""
    return least_size + _BLUR if least_size > _SHORTEST else 0


def speck_gains(pixels: Array, size_px: float, size_hw: tuple[int, ...]) -> Array:
    """A map from 1 to 2: how far a speck of about that size stands out from all that lies around it.

    To the encoder a faint mote and a plain speck look much alike, and a large frame has many motes.
    """
    reach = max(_LEAST_REACH, round(size_px))
    grey = cv2.blur(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), (reach // 2 | 1,) * 2)
    ring = cv2.circle(np.zeros((2 * reach + 1,) * 2, np.uint8), (reach, reach), reach, (1,))
    contrast = np.maximum(cv2.subtract(grey, cv2.dilate(grey, ring)), cv2.subtract(cv2.erode(grey, ring), grey))
    widened = cv2.dilate(contrast, np.ones((reach | 1,) * 2, np.uint8))
    return 1 + np.minimum(cv2.resize(widened, size_hw[::-1], interpolation=cv2.INTER_AREA) / np.float32(_PLAIN), 1)


def for_least_size(heat: Array, least_size: float) -> Array:
    """A score averages two patches. Flaws below that are widened to fill it; where none matter, spots go."""
    if is_fine(least_size):
        return cv2.dilate(heat, np.ones((5, 5), np.uint8))
    return without_spots(heat, least_size) if least_size else heat


def without_spots(heat: Array, least_size: float) -> Array:
    """Level the highest spots, one by one, until the highest is at least that long."""
    heat, usual = heat.copy(), float(np.median(heat))
    for _ in range(_MAX_SPOTS):
        _, peak, _, at_xy = cv2.minMaxLoc(heat)
        foot = usual + _FOOT * (peak - usual)
        spot = np.zeros((heat.shape[0] + 2, heat.shape[1] + 2), np.uint8)
        flags = 8 | cv2.FLOODFILL_FIXED_RANGE | cv2.FLOODFILL_MASK_ONLY | 1 << 8
        _, _, _, (_, _, width, height) = cv2.floodFill(heat, spot, at_xy, (0,), (peak - foot,), (1,), flags)
        if np.hypot(width, height) >= least_size:
            break
        # With its skirt, which is the map's blur. A wide flaw around a sharp peak reaches further, and stays.
        skirted = cv2.dilate(spot[1:-1, 1:-1], np.ones((5, 5), np.uint8)) > 0
        np.minimum(heat, (usual + foot) / 2, out=heat, where=skirted)
    return heat
