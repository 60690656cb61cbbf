"""Boxes and points, as several stages share them."""

import cv2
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


def k_means(points: Array, starts: Array) -> tuple[Array, Array]:
    """Each float32 point's label, and the centres. Lloyd's rounds from the given centres, so with no chance in it."""
    labels = np.linalg.norm(points[:, None] - starts, axis=2).argmin(axis=1).astype(np.int32)
    if len(starts) in (1, len(points)):
        return labels, points.mean(axis=0)[None] if len(starts) == 1 else starts
    stop = (cv2.TERM_CRITERIA_MAX_ITER, 20, 0)
    _, found, centres = cv2.kmeans(points, len(starts), labels[:, None], stop, 1, cv2.KMEANS_USE_INITIAL_LABELS)
    return found.ravel(), centres
