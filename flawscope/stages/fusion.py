"""One map from the memory's distances and the head's logits, or from either alone."""

import cv2
import numpy as np

from flawscope.arrays import Array

MAP_SCALE = 4  # of a map, to one side of a patch
_SMOOTHING = 1.5  # cells
_ALONE, _BESIDE_MEMORY = 0.1, 0.03  # the weight of a logit
# Beside the memory, logits count only in this range. Beyond it the head is sure of what it knows from generated parts.
_USUAL_LOGIT, _LOWEST, _HIGHEST = -5, -7, 2
_RIM = 0.88  # The frame's edge cuts its outer patches differently every time, and good parts score higher there.
_EVEN = np.float32(0.01)  # In a frame that is all one thing, no patch is ground to another.
_GLOW_SPREAD, _GLOW, _GLOW_SHARE = 5, 1.2, 0.95  # patches; a factor; how much of it is applied
_HOLE, _HOLE_LEVEL = 9, 0.9  # patches across a cool place that is warm all round; the share of that warmth that it gets


def probability(logits: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(logits / 2)


def in_cells(patches: Array, size_hw: tuple[int, ...] | None = None) -> Array:
    rows, columns = size_hw or (MAP_SCALE * side for side in patches.shape)
    return np.maximum(cv2.resize(patches, (columns, rows), interpolation=cv2.INTER_CUBIC), 0)


def fuse(distances: Array | None, logits: Array | None, zero_shot_share: float | None = None) -> Array:
    """Positive and unbounded. The head sharpens what the memory finds, but cannot call a known feature a defect.

    With a share it is instead the expert-guided paper's weighted sum, of the probability and the cosine distance.
    """
    if logits is None:
        assert distances is not None
        return in_cells(distances)
    smooth = cv2.GaussianBlur(logits, (0, 0), _SMOOTHING)
    if distances is None:
        return np.exp(np.float32(_ALONE) * smooth)
    if zero_shot_share is not None:
        return zero_shot_share * probability(smooth) + (1 - zero_shot_share) * in_cells(distances) / 2
    return in_cells(distances) * np.exp(np.float32(_BESIDE_MEMORY) * (smooth.clip(_LOWEST, _HIGHEST) - _USUAL_LOGIT))


def quietened(distances: Array, projected: Array) -> Array:
    """Less weight for the frame's rim, and for plain ground: patches that are nearer than most to the image's mean."""
    offsets = projected - projected.mean(axis=(0, 1))
    salience = np.einsum("ijk,ijk->ij", offsets, offsets) + _EVEN
    weights = _RIM * np.sqrt(np.minimum(salience / salience.mean(), 1))
    weights[1:-1, 1:-1] /= _RIM
    return distances * weights


def filled(heat: Array, gate: float) -> Array:
    """The inside of a large, even flaw is less odd than its rim. This warms it by its surroundings, below the gate."""
    patches = cv2.resize(
        np.minimum(heat, gate / _GLOW), None, fx=1 / MAP_SCALE, fy=1 / MAP_SCALE, interpolation=cv2.INTER_AREA
    )
    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (_HOLE, _HOLE))
    enclosed = cv2.morphologyEx(patches, cv2.MORPH_CLOSE, kernel, borderType=cv2.BORDER_CONSTANT, borderValue=(0,))
    warmth = np.maximum(_GLOW * cv2.GaussianBlur(patches, (0, 0), _GLOW_SPREAD), _HOLE_LEVEL * enclosed)
    glow = cv2.resize(warmth, heat.shape[::-1])
    return heat + _GLOW_SHARE * np.maximum(glow - heat, 0)
