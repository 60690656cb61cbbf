"""Expert-guided zoom: regions from an expert's map, their crops, anchors and nodes, and pasting their maps back.

A box is (left, top, right, bottom), in patches of the working image.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from flawscope.arrays import Array
from flawscope.stages.fusion import MAP_SCALE
from flawscope.stages.geometry import Box, far_apart, k_means
from flawscope.stages.verdict import image_score

THRESHOLD = 0.3  # of an expert whose map is a probability
_NEAR_PEAK = 0.85  # of the image's score, for a map with no scale of its own
_MARGIN = 1  # patches around a cluster
_MAX_POINTS = 2000
_FEATHER = MAP_SCALE  # The rim of a crop lacks its surroundings, and is trusted less.


def relative(heat: Array) -> Array:
    """A map on an expert's scale, so that what lies near its own peak passes the threshold."""
    return heat * np.float32(THRESHOLD / _NEAR_PEAK / max(image_score(heat), 1e-9))


def regions(expert: Array, most: int, sides: Sequence[int]) -> list[Box]:
    """Squares around the K-means clusters of hot cells, the hottest first.

    K grows only until each cluster fits a square, so that one small flaw is one region.
    """
    points_xy = np.argwhere(expert > THRESHOLD)[:, ::-1]
    if not len(points_xy):
        return []
    points_xy = points_xy[np.argsort(-expert[points_xy[:, 1], points_xy[:, 0]], kind="stable")]
    points = (points_xy[:: 1 + len(points_xy) // _MAX_POINTS] + 0.5).astype(np.float32) / MAP_SCALE
    grid_wh = np.array(expert.shape[::-1]) // MAP_SCALE
    sides = [min(side, *grid_wh.tolist()) for side in sides]
    for count in range(1, min(most, len(points)) + 1):
        labels = k_means(points, points[far_apart(points, count)])[0]
        clusters = [points[labels == label] for label in dict.fromkeys(labels.tolist())]
        if all(_extent(cluster) <= max(sides) for cluster in clusters):
            break
    return list(dict.fromkeys(_square(cluster, sides, grid_wh) for cluster in clusters))


def _extent(cluster: Array) -> float:
    return float(np.ptp(cluster, axis=0).max()) + 2 * _MARGIN


def _square(cluster: Array, sides: Sequence[int], grid_wh: Array) -> Box:
    """The smallest that holds the cluster. If none does, the largest, on its hottest point."""
    fitting = [side for side in sides if side >= _extent(cluster)]
    side = min(fitting, default=max(sides))
    centre = (cluster.min(axis=0) + cluster.max(axis=0)) / 2 if fitting else cluster[0]
    left, top = np.clip(np.rint(centre - side / 2), 0, grid_wh - side).astype(int).tolist()
    return left, top, left + side, top + side


def forced_regions(grid_hw: Sequence[int], sides: Sequence[int], count: int, rng: np.random.Generator) -> list[Box]:
    """Up to `count` squares that cover a good image evenly. An expert may well find nothing on one."""
    side = min(int(rng.choice(sides)), *grid_hw)
    tops, lefts = (
        np.unique(np.arange(-rng.integers(side // 2 + 1), length - side / 2, side).clip(0, length - side).astype(int))
        for length in grid_hw
    )
    boxes = [(left, top, left + side, top + side) for top in tops.tolist() for left in lefts.tolist()]
    return [boxes[i] for i in rng.permutation(len(boxes))[:count]]


def _at(box: Box, down: float, across: float) -> tuple[slice, slice]:
    left, top, right, bottom = box
    return slice(int(top * down), int(np.ceil(bottom * down))), slice(int(left * across), int(np.ceil(right * across)))


def crop(pixels: Array, box: Box, grid_hw: Sequence[int]) -> Array:
    """From an image of any size that the grid covers."""
    return pixels[_at(box, pixels.shape[0] / grid_hw[0], pixels.shape[1] / grid_hw[1])]


def anchor(working: Array, box: Box, grid_hw: Sequence[int]) -> Array:
    """The region in its own place, on black."""
    image = np.zeros_like(working)
    crop(image, box, grid_hw)[:] = crop(working, box, grid_hw)
    return image


def node(stages: Array, box: Box, grid_hw: Sequence[int]) -> Array:
    """A crop's [stages, rows, columns, width], resampled into its box on the grid. Elsewhere it is zero."""
    left, top, right, bottom = box
    down, across = (
        cv2.resize(np.eye(given, dtype=np.float32), (given, wanted), interpolation=cv2.INTER_AREA)
        for given, wanted in zip(stages.shape[1:3], (bottom - top, right - left), strict=True)
    )
    placed = np.zeros((len(stages), *grid_hw, stages.shape[-1]), np.float32)
    placed[:, top:bottom, left:right] = np.einsum("ya,xb,sabc->syxc", down, across, stages, optimize=True)
    return placed


def under(heat: Array, box: Box) -> Array:
    return heat[_at(box, MAP_SCALE, MAP_SCALE)]


def paste(heat: Array, closer: Sequence[tuple[Box, Array]], weight: float) -> Array:
    """Mix each box's own map, which has the box's size in cells, into the image's."""
    total, trust = np.zeros_like(heat), np.zeros_like(heat)
    for box, seen in closer:
        down = _ramp(box[1], box[3], heat.shape[0] // MAP_SCALE)
        share = np.outer(down, _ramp(box[0], box[2], heat.shape[1] // MAP_SCALE))
        under(total, box)[:] += share * seen
        under(trust, box)[:] += share
    return heat + np.float32(weight) * (total - trust * heat) / np.maximum(trust, 1)


def _ramp(start: int, stop: int, length: int) -> Array:
    """It falls towards each end that lies inside the frame."""
    rising = np.minimum((np.arange((stop - start) * MAP_SCALE, dtype=np.float32) + 0.5) / _FEATHER, 1)
    return np.minimum(rising if start else np.ones_like(rising), rising[::-1] if stop < length else 1)
