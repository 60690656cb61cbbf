"""Token merging: of a square of four patches that holds nothing, the encoder sees one, which stands for all."""

import cv2
import numpy as np

from flawscope.arrays import Array

_PLAIN = 1 / 12  # of the image's range of shades
_STANDS_OUT, _NOISE = 1.5, 3  # A faint mark on a smooth face is not plain: a factor over its surroundings, plus levels.
_STEP = 16  # With the class token, a multiple of this is kept: an engine then meets few shapes, and those run fastest.


def merged_tokens(pixels: Array, patch_px: int) -> Array:
    """For each patch of an RGB tile, as [rows, columns], the number of the patch that is encoded for it."""
    rows, columns = (side // patch_px for side in pixels.shape[:2])
    numbers = np.arange(rows * columns).reshape(rows, columns)
    down, across = rows // 2, columns // 2
    squared = pixels[: 2 * down * patch_px, : 2 * across * patch_px]
    # Halving takes the sensor's noise down.
    small = cv2.resize(squared, (across * patch_px, down * patch_px), interpolation=cv2.INTER_AREA)
    highest, lowest = (_of_squares(extreme, small, patch_px) for extreme in (np.maximum, np.minimum))
    contrast = (highest - lowest).max(axis=2)
    limit = np.minimum(_STANDS_OUT * cv2.medianBlur(contrast, 5) + _NOISE, _PLAIN * float(highest.max() - lowest.min()))
    plain = np.flatnonzero(contrast < limit)
    count = next((n for n in range(len(plain), 0, -1) if (rows * columns - 3 * n + 1) % _STEP == 0), 0)
    plainest = plain[np.argsort(contrast.ravel()[plain], kind="stable")[:count]]
    y, x = 2 * np.array(np.divmod(plainest, across))
    numbers[y + 1, x + 1] = numbers[y + 1, x] = numbers[y, x + 1] = numbers[y, x]
    return numbers


def _of_squares(extreme: np.ufunc, pixels: Array, side: int) -> Array:
    """One axis at a time, and never the innermost, which NumPy reduces slowly."""
    strips = extreme.reduce(pixels.reshape(-1, side, *pixels.shape[1:]), axis=1).swapaxes(0, 1).copy()
    return extreme.reduce(strips.reshape(-1, side, *strips.shape[1:]), axis=1).swapaxes(0, 1)


def all_patches(pixels: Array, patch_px: int) -> Array:
    """As `merged_tokens`, with nothing merged."""
    rows, columns = (side // patch_px for side in pixels.shape[:2])
    return np.arange(rows * columns).reshape(rows, columns)
