"""Cutting a tray into its pockets, and joining what was found in them."""

from collections.abc import Sequence

import cv2
import numpy as np

from flawscope.arrays import Array
from flawscope.errors import ImageError
from flawscope.stages.geometry import Box

_LEAST_SIDE = 16


def boxes(size_hw: Sequence[int], columns: int, rows: int, grid: Box | None, name: str) -> dict[str, Box]:
    """Row by row, all of one size. A1 is at the top left, and A2 to its right."""
    left, top, right, bottom = grid or (0, 0, size_hw[1], size_hw[0])
    width, height = -((left - right) // columns), -((top - bottom) // rows)
    if right > size_hw[1] or bottom > size_hw[0] or min(width, height) < _LEAST_SIDE:
        raise ImageError(
            f"{name} is {size_hw[1]}×{size_hw[0]}, which cannot hold {columns}×{rows} pockets between "
            f"{left}, {top} and {right}, {bottom}. Check the camera, or the recipe's tray."
        )
    lefts = np.linspace(left, right - width, columns).round().astype(int).tolist()
    tops = np.linspace(top, bottom - height, rows).round().astype(int).tolist()
    return {
        f"{_letters(row)}{column + 1}": (x, y, x + width, y + height)
        for row, y in enumerate(tops)
        for column, x in enumerate(lefts)
    }


def _letters(row: int) -> str:
    return (_letters(row // 26 - 1) if row >= 26 else "") + chr(ord("A") + row % 26)


def cut(pixels: Array, box: Box) -> Array:
    return np.ascontiguousarray(pixels[box[1] : box[3], box[0] : box[2]])


def joined(grids: Sequence[Array], places: Sequence[Box], size_hw: Sequence[int]) -> Array:
    """The pockets' masks or maps as one over the tray, at their own resolution."""
    first = places[0]
    scale_xy = np.divide(grids[0].shape[::-1], (first[2] - first[0], first[3] - first[1]))
    whole = np.zeros(np.rint(np.multiply(size_hw, scale_xy[::-1])).astype(int), grids[0].dtype)
    for grid, box in zip(grids, places, strict=True):
        left, top, right, bottom = np.rint(np.multiply(box, np.tile(scale_xy, 2))).astype(int).tolist()
        there = whole[top:bottom, left:right]
        np.maximum(there, grid if grid.shape == there.shape else cv2.resize(grid, there.shape[::-1]), out=there)
    return whole
