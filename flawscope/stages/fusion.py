"""One map from the memory's distances and the head's logits, or from either alone."""

import cv2
import numpy as np

from flawscope.arrays import Array

CELLS = 4  # of a map, to one side of a patch
_SMOOTHING = 1.5  # cells
_ALONE, _BESIDE_MEMORY = 0.1, 0.03  # the weight of a logit


def fuse(distances: Array | None, logits: Array | None) -> Array:
    """Positive and unbounded. The head sharpens what the memory finds, but cannot call a known feature a defect."""
    unlike_good: Array | np.float32 = np.float32(1)
    if distances is not None:
        unlike_good = np.maximum(cv2.resize(distances, None, fx=CELLS, fy=CELLS, interpolation=cv2.INTER_CUBIC), 0)
    if logits is None:
        return np.asarray(unlike_good)
    weight = np.float32(_ALONE if distances is None else _BESIDE_MEMORY)
    return unlike_good * np.exp(weight * cv2.GaussianBlur(logits, (0, 0), _SMOOTHING))
