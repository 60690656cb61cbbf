"""Trimming the map's regions by SAM's masks.

SAM knows edges but not defects, and the map the reverse. So they vote: a pixel stays if SAM has it, or if it is
near the region's peak; and SAM cannot add what the map does not suspect.
"""

from collections.abc import Iterable

import cv2
import numpy as np

from flawscope.arrays import Array
from flawscope.stages import windows
from flawscope.stages.bppc import POSITIVE, Prompt

_SAM_WEIGHT, _MAJORITY = 0.8, 0.9
_WILD = 0.1  # Where less than this share of a region would stay, SAM has outlined something else.
_DIMMED = 0.15  # what trimmed cells of the map lose


def trim(coarse: Array, relief: Array, outlines: Iterable[tuple[windows.Window, Prompt, Array]]) -> Array:
    """`coarse` is the image's mask. Each outline is a window, its prompt, and the logits of SAM's mask."""
    judged, kept = np.zeros_like(coarse), np.zeros_like(coarse)
    for window, prompt, logits in outlines:
        left, top, side = window
        at = (slice(top, top + side), slice(left, left + side))
        height, width = coarse[at].shape
        labels = cv2.connectedComponents(coarse[at].astype(np.uint8))[1]
        x, y = np.minimum(prompt.points_xy[prompt.labels == POSITIVE] * side, (width - 1, height - 1)).astype(int).T
        region = np.isin(labels, labels[y, x]) & coarse[at]
        cells = min(side, 4 * len(logits))
        belief = 0.5 + 0.5 * np.tanh(cv2.resize(logits, (cells, cells)) / 2)
        votes = windows.sample(relief, window, cells, coarse.shape) + _SAM_WEIGHT * belief
        stays = region & (windows.enlarge(votes, side, (height, width)) > _MAJORITY)
        if np.count_nonzero(stays) >= _WILD * np.count_nonzero(region):
            judged[at] |= region
            kept[at] |= stays
    return coarse & (kept | ~judged)


def blend(anomaly_map: Array, coarse: Array, mask: Array) -> Array:
    """The graded map, dimmed where a region was trimmed."""
    trimmed = cv2.resize(
        (coarse & ~mask).view(np.uint8) * np.uint8(255), anomaly_map.shape[::-1], interpolation=cv2.INTER_AREA
    )
    return anomaly_map * (1 - np.float32(_DIMMED / 255) * trimmed)
