"""Finding defects like one that was taught: a matched filter on residuals, the differences from the bank."""

import numpy as np

from flawscope.arrays import Array

_PATCHES, _NEAR_PEAK = 6, 0.75  # of a lesson, at most; how odd each must be beside the oddest
_ABOVE_GOOD = 1.1  # A filter fires from this many times its strongest answer to good parts,
_BELOW_LESSON = 0.3  # but from no less than this share of its answer to the lesson itself.
_MARGIN = 0.9  # The lesson must lie above that level by this factor, or it cannot be told from a good part.


def oddest(distances: Array, place: Array) -> Array:
    """The flat indices of the patches that stand for a defect. `place` is a bool grid."""
    inside = np.where(place, distances, -1).ravel()
    order = np.argsort(-inside)[:_PATCHES]
    return order[inside[order] >= _NEAR_PEAK * max(inside[order[0]], 0)]


def direction(flawed: Array, good: Array) -> Array:
    """From [n, width] residuals. Ways in which good parts vary count less."""
    spread = good.T @ good / len(good)
    spread += (np.trace(spread) / len(spread) + 1e-9) * np.eye(len(spread), dtype=spread.dtype)
    return np.linalg.solve(spread, flawed.mean(axis=0))


def level(own: float, good: Array) -> float | None:
    """Where a filter starts to fire, from its answer to its lesson and its answers to good patches."""
    least = _ABOVE_GOOD * float(np.sort(good)[-2:].mean())
    return max(least, _BELOW_LESSON * own) if 0 < least < _MARGIN * own else None


def heat(residuals: Array, filters: Array) -> Array:
    """Squared, so that a faint likeness hardly shows. `filters` is [width, lessons]."""
    return np.square((residuals @ filters).max(axis=-1, initial=0))
