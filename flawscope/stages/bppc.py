"""BPPC, the box-point prompt combiner of DCS (its equations 24 to 36).

All works on one grid of cells.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from flawscope.arrays import Array
from flawscope.stages.geometry import Box, far_apart

NEGATIVE, POSITIVE, TOP_LEFT, BOTTOM_RIGHT = range(4)  # SAM's point labels
_POINTS_PER_SHARE, _MIN_POINTS, _MAX_POINTS = 12, 1, 3
_RING = 0.09  # its width, over the box's longer side
_HOT_SHARE = 0.3  # of a region, among which its positive points are chosen
_UNLIKE_SHARE = 0.5  # of a ring, among which its negative points are chosen


@dataclass(frozen=True)
class Prompt:
    points_xy: Array  # [n, 2] float32, in fractions of the grid
    labels: Array  # [n] int64


def _cells(box: Box) -> tuple[slice, slice]:
    return slice(box[1], box[3]), slice(box[0], box[2])


def within(mask: Array, box: Box) -> Array:
    kept = np.zeros_like(mask)
    kept[_cells(box)] = mask[_cells(box)]
    return kept


def bounds(mask: Array) -> Box:
    left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
    return left, top, left + width, top + height


def top_boxes(boxes: list[Box], heat: Array, count: int) -> list[Box]:
    """Equations 24 and 25: the boxes with the highest mean heat."""
    return sorted((box for box in boxes if heat[_cells(box)].size), key=lambda box: -heat[_cells(box)].mean())[:count]


def percentile_for(side_patches: float) -> float:
    """Equation 26's rho. The map blurs by about a patch, which is most of a small region and little of a large one."""
    return float(np.interp(side_patches, (4, 10), (55, 5)))


def tighten(box: Box, heat: Array, hot: Array, percentile: float) -> Array:
    """Equation 26: the cells whose bounds are the new box.

    It comes after the gate `hot`, since a percentile alone would find something on a good part too.
    """
    inside = within(hot, box)
    if not inside.any():
        return inside
    return inside & (heat >= np.percentile(heat[inside], percentile, method="lower"))


def point_count(region: Array) -> int:
    """Equation 28."""
    return int(np.clip(round(_POINTS_PER_SHARE * region.mean()), _MIN_POINTS, _MAX_POINTS))


def _spread_among_highest(values: Array, where: Array, share: float, count: int) -> Array:
    """[count, 2] as x and y, starting from the very highest."""
    order = np.argsort(-values[where], kind="stable")
    highest_xy = np.argwhere(where)[order[: max(count, round(share * len(order)))], ::-1]
    return highest_xy[far_apart(highest_xy, count)]


def positive_points(heat: Array, region: Array, count: int) -> Array:
    """Equations 27 and 29. The hottest few alone bunch on one peak, so they are drawn from a larger hot set."""
    return _spread_among_highest(heat, region, _HOT_SHARE, count)


def ring(region: Array, box: Box, width: int) -> Array:
    """Equations 30 and 31. The box is padded, or a rectangle or a straight scratch would have no ring."""
    grown = cv2.dilate(region.astype(np.uint8), np.ones((2 * width + 1,) * 2, np.uint8)).astype(bool)
    return within(grown & ~region, (max(0, box[0] - width), max(0, box[1] - width), box[2] + width, box[3] + width))


def similarity(embedding: Array, region: Array) -> Array:
    """Equations 33 and 34: each cell's cosine with the region's mean SAM feature. `embedding` is [width, g, g]."""
    coarse = cv2.resize(region.astype(np.float32), embedding.shape[:0:-1], interpolation=cv2.INTER_AREA)
    mean = np.tensordot(embedding, coarse)
    cosine = np.tensordot(mean, embedding, 1) / (np.linalg.norm(mean) * np.linalg.norm(embedding, axis=0) + 1e-12)
    return cv2.resize(cosine, region.shape[::-1], interpolation=cv2.INTER_LINEAR)


def negative_points(alike: Array, around: Array, count: int) -> Array:
    """Equation 34: cells of the ring that are least like the region, spread apart."""
    return _spread_among_highest(-alike, around, _UNLIKE_SHARE, count)


def combine(box: Box, heat: Array, hot: Array, embedding: Array, percentile: float) -> Prompt | None:
    """Equation 35: one box's prompt, or None where it holds nothing hot."""
    region = tighten(box, heat, hot, percentile)
    if not region.any():
        return None
    tight, count = bounds(region), point_count(region)
    around = ring(region, tight, max(2, round(_RING * max(tight[2] - tight[0], tight[3] - tight[1]))))
    positives = positive_points(heat, region, count)
    negatives = negative_points(similarity(embedding, region), around, count)
    points = np.concatenate([positives + 0.5, negatives + 0.5, np.reshape(tight, (2, 2))]) / hot.shape[::-1]
    labels = [POSITIVE] * len(positives) + [NEGATIVE] * len(negatives) + [TOP_LEFT, BOTTOM_RIGHT]
    return Prompt(points.astype(np.float32), np.array(labels, np.int64))


def best_mask(logits: Array, predicted_iou: Array) -> Array:
    """Equation 36."""
    return logits[int(predicted_iou.argmax())]
