"""Boxes and points, as several stages share them."""

import numpy as np

from flawscope.arrays import Array

Box = tuple[int, int, int, int]  # left, top, right, bottom; right and bottom lie just outside


def far_apart(points: Array, count: int) -> list[int]:
    """The indices of `count` of [n, axes] points that lie far apart, from the first on (farthest-point sampling)."""
    chosen = [0] * bool(len(points))
    gaps = np.full(len(points), np.inf)
    while len(chosen) < min(count, len(points)):
        gaps = np.minimum(gaps, np.square(points - points[chosen[-1]]).sum(axis=1))
        gaps[chosen] = -1  # or twins would be one point, chosen twice
        chosen.append(int(gaps.argmax()))
    return chosen
