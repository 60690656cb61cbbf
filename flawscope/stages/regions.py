"""From a map to outlined regions, and from those to measured defects."""

from dataclasses import replace

import cv2
import numpy as np

from flawscope.arrays import Array
from flawscope.result import Defect

_CELLS = 4  # of the delivered map, to one side of a patch
_OUTLINE = 0.55  # of the way from the map's usual level up to a region's peak


def smooth_map(heat: Array) -> Array:
    """The patches' scores as a continuous map, which is what users see and what is outlined."""
    return np.maximum(cv2.resize(heat, None, fx=_CELLS, fy=_CELLS, interpolation=cv2.INTER_CUBIC), 0)


def outline_margin(anomaly_map: Array, threshold: float) -> Array:
    """Positive inside the regions whose peak reaches `threshold`, and negative elsewhere.

    Each region is cut at a level of its own, so a strong defect does not swell and a faint one is not lost.
    """
    floor = min(float(np.median(anomaly_map)), threshold / 2)
    lowest = floor + _OUTLINE * (threshold - floor)
    count, labels = cv2.connectedComponents((anomaly_map >= lowest).astype(np.uint8))
    peaks = _peaks(anomaly_map, labels, count)
    levels = np.where(peaks >= threshold, floor + _OUTLINE * (peaks - floor), threshold)
    levels[0] = lowest
    return (anomaly_map - levels[labels]).astype(np.float32)


def to_mask(margin: Array, size_hw: tuple[int, int]) -> Array:
    """bool, at the image's own size. Resizing before the cut gives a smooth outline, not the map's steps."""
    mask = cv2.resize(margin, size_hw[::-1], interpolation=cv2.INTER_LINEAR) > 0
    # An image may have fewer pixels than its map has cells, and must not lose its worst spot between them.
    row, column = np.unravel_index(margin.argmax(), margin.shape)
    mask[int((row + 0.5) * size_hw[0] / margin.shape[0]), int((column + 0.5) * size_hw[1] / margin.shape[1])] = True
    return mask


def measure(mask: Array, anomaly_map: Array, mm_per_px: float | None) -> tuple[Defect, ...]:
    """One defect for each connected part of the mask, worst first."""
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    if not width:
        return ()
    window = mask[top : top + height, left : left + width].astype(np.uint8)
    count, labels, stats, centres = cv2.connectedComponentsWithStats(window)
    to_map = np.divide(anomaly_map.shape, mask.shape)
    defects = []
    for label in range(1, count):
        x, y, w, h, area = stats[label].tolist()
        points_xy = np.argwhere(labels[y : y + h, x : x + w] == label)[:, ::-1] + (left + x, top + y)
        rows, columns = ((points_xy[:, ::-1] + 0.5) * to_map).astype(int).T
        box = (left + x, top + y, left + x + w, top + y + h)
        length = round(max(cv2.minAreaRect(points_xy.astype(np.int32))[1]) + 1, 1)
        centre = (round(float(centres[label, 0]) + left + 0.5, 1), round(float(centres[label, 1]) + top + 0.5, 1))
        defect = Defect(box, area, length, centre, float(anomaly_map[rows, columns].max()))
        defects.append(_with_millimetres(defect, mm_per_px) if mm_per_px else defect)
    return tuple(sorted(defects, key=lambda defect: -defect.score))


def _with_millimetres(defect: Defect, scale: float) -> Defect:
    return replace(
        defect,
        box_mm=tuple(edge * scale for edge in defect.box),
        area_mm2=defect.area * scale**2,
        length_mm=defect.length * scale,
        centre_mm=tuple(axis * scale for axis in defect.centre),
    )


def _peaks(values: Array, labels: Array, count: int) -> Array:
    peaks = np.zeros(count, np.float32)
    np.maximum.at(peaks, labels.ravel(), values.ravel())
    return peaks
