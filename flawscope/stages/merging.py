"""Token merging: of a square of four patches that holds nothing, the encoder sees one, which stands for all."""

import math

import cv2
import numpy as np

from flawscope.arrays import Array

_PLAIN = 1 / 12  # of the image's range of shades
_STANDS_OUT, _NOISE = 1.5, 3  # A faint mark on a smooth face is not plain: a factor over its surroundings, plus levels.
_STEP = 16  # With the class token, a multiple of this is kept: an engine then meets few shapes, and those run fastest.


def merged_tokens(highest: Array, lowest: Array, grid_hw: tuple[int, int]) -> Array:
    """For each patch of a tile, the number of the patch that is encoded for it. The shades are from `resizing.tile`."""
    numbers, contrast = all_patches(grid_hw), (highest - lowest).max(axis=2)
    limit = np.minimum(_STANDS_OUT * cv2.medianBlur(contrast, 5) + _NOISE, _PLAIN * float(highest.max() - lowest.min()))
    plain = np.flatnonzero(contrast < limit)
    count = next((n for n in range(len(plain), 0, -1) if (numbers.size - 3 * n + 1) % _STEP == 0), 0)
    plainest = plain[np.argsort(contrast.ravel()[plain], kind="stable")[:count]]
    y, x = 2 * np.array(np.divmod(plainest, contrast.shape[1]))
    numbers[y + 1, x + 1] = numbers[y + 1, x] = numbers[y, x + 1] = numbers[y, x]
    return numbers


def all_patches(grid_hw: tuple[int, int]) -> Array:
    """As `merged_tokens`, with nothing merged."""
    return np.arange(math.prod(grid_hw), dtype=np.int64).reshape(grid_hw)
