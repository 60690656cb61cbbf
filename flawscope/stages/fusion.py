"""Maps from the head's logits, alone or beside the memory bank."""

import cv2
import numpy as np

from flawscope.arrays import Array

MAP_SCALE = 4  # pixels of a map, to one side of a patch
_SMOOTHING = 1.5  # map pixels
_EMPHASIS, SURELY_GOOD, _SURELY_BAD = 0.035, -7, 2  # of logits


def probability(logits: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(logits / 2)


def upsampled(patches: Array, grid_hw: tuple[int, ...] | None = None) -> Array:
    """A grid as a map. With `grid_hw`, it is the map of a grid of that size."""
    rows, columns = (MAP_SCALE * side for side in grid_hw or patches.shape)
    heat = cv2.resize(patches, (columns, rows), interpolation=cv2.INTER_CUBIC)
    return np.maximum(heat, np.zeros_like(heat), out=heat)  # Against a scalar, NumPy is several times slower.


def smoothed(logits: Array) -> Array:
    return cv2.GaussianBlur(logits, (0, 0), _SMOOTHING)


def sharpened(heat: Array, logits: Array) -> Array:
    """The head has learned from masks where a flaw ends. It adds nothing to the verdict of a memory bank."""
    return heat * np.exp(
        _EMPHASIS * (smoothed(logits).clip(SURELY_GOOD, _SURELY_BAD) - (SURELY_GOOD + _SURELY_BAD) / 2)
    )


def weighted_sum(logits: Array, distances: Array, zero_shot_share: float) -> Array:
    """The expert-guided paper's map, from the head's probability and the cosine distance."""
    return zero_shot_share * probability(smoothed(logits)) + (1 - zero_shot_share) * upsampled(distances)
