"""Other views of a good image: how the same part could look in the next photograph."""

import cv2
import numpy as np

from flawscope.arrays import Array

# Orders in which any first few are spread well, since a large set of good images gets few views of each.
_TURNS = (180, 90, 270, 45, 225, 135, 315)
_TILTS = (1.5, -1.5, 0, 3, -3, 0.7, -0.7)
_GAINS = (0.82, 1.2, 1, 0.9, 1.1, 1, 1)
_SHIFTS = ((7, 7), (-7, 3), (3, -7), (-4, -4), (10, -3), (-3, 10), (0, 7))  # px, mostly parts of a patch
VIEWS = 1 + len(_TURNS)


def view(working: Array, number: int, *, rotates: bool) -> Array:
    """View 0 is the image itself. The others are shifted, lit differently, and tilted or turned."""
    if number == 0:
        return working
    i = (number - 1) % len(_TURNS)
    height, width = working.shape[:2]
    move: Array = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), (_TURNS if rotates else _TILTS)[i], 1)
    move[:, 2] += np.array(_SHIFTS[i])
    # A mirrored border looks like more of the scene. A repeated one would leave streaks, like scratches.
    moved = cv2.warpAffine(working, move, (width, height), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
    return cv2.convertScaleAbs(moved, alpha=_GAINS[i])
