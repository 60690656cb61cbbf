"""Trimming the map's regions by SAM's masks.

SAM knows edges but not defects, and the map the reverse. So they vote: a pixel near the region's peak always stays,
one on its slopes stays if SAM has it, and SAM cannot add one that the map does not suspect at all.
"""

from collections.abc import Iterable

import cv2
import numpy as np

from flawscope.arrays import Array
from flawscope.stages import fusion, windows
from flawscope.stages.bppc import POSITIVE, Prompt

_SAM_WEIGHT = 0.5
_SOFTENING = 0.5  # SAM is too sure of edges on a crop so much smaller than the images that it learned from.
# The vote that a pixel needs, by its region's area in cells. The map swells small flaws, and shrinks large ones.
_AREAS, _MAJORITIES = (60, 600), (0.92, 0.74)
_WILD = 0.03  # Where less than this share of a region would stay, SAM has outlined something else.


def trim(coarse: Array, relief: Array, outlines: Iterable[tuple[windows.Window, Prompt, Array]]) -> Array:
    """`coarse` is the image's mask. Each outline is a window, its prompt, and the logits of SAM's mask."""
    judged, kept = np.zeros_like(coarse), np.zeros_like(coarse)
    for window, prompt, logits in outlines:
        left, top, side = window
        at = (slice(top, top + side), slice(left, left + side))
        height, width = coarse[at].shape
        positives = np.minimum(prompt.points_xy[prompt.labels == POSITIVE] * side, (width - 1, height - 1))
        region = _pieces_at(coarse[at], positives.astype(int))
        cells = min(side, 4 * len(logits))
        belief = fusion.probability(_SOFTENING * cv2.resize(logits, (cells, cells)))
        votes = windows.sample(relief, window, cells, coarse.shape) + _SAM_WEIGHT * belief
        area = max(1, np.count_nonzero(region) * relief.size / coarse.size)
        elected = windows.enlarge(votes, side, (height, width)) > np.interp(np.log(area), np.log(_AREAS), _MAJORITIES)
        stays = elected & _pieces_at(elected | region, positives.astype(int))
        if np.count_nonzero(stays) >= _WILD * np.count_nonzero(region):
            judged[at] |= region
            kept[at] |= stays
    return kept | (coarse & ~judged)


def _pieces_at(mask: Array, points_xy: Array) -> Array:
    labels = cv2.connectedComponents(mask.astype(np.uint8))[1]
    return np.isin(labels, labels[points_xy[:, 1], points_xy[:, 0]]) & mask
