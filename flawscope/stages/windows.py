"""The squares of an image that SAM sees, and moving maps and boxes between them and the image."""

import cv2
import numpy as np

from flawscope.arrays import Array
from flawscope.stages.geometry import Box

Window = tuple[int, int, int]  # left, top and side, in the image's px. It may pass the right and bottom edges.

_SAMPLING = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
_CONTEXT = 1.6  # a crop's side, over that of its region


def whole(size_hw: tuple[int, int]) -> Window:
    return 0, 0, max(size_hw)


def around(box_px: Array, size_hw: tuple[int, int], least: float) -> Window:
    """A crop that shows a box and its surroundings, moved inside the image where it fits."""
    side = int(min(max(size_hw), _CONTEXT * max(*(box_px[2:] - box_px[:2]), least)))
    corner = np.clip((box_px[:2] + box_px[2:] - side) / 2, 0, np.maximum(0, np.subtract(size_hw[::-1], side)))
    return int(corner[0]), int(corner[1]), max(2, side)


def sample(values: Array, window: Window, cells: int, size_hw: tuple[int, ...]) -> Array:
    """A float32 map of the whole image, on a window's grid. Outside the image it is 0."""
    left, top, side = window
    across, down, cell = values.shape[1] / size_hw[1], values.shape[0] / size_hw[0], side / cells
    move = [[cell * across, 0, (left + cell / 2) * across - 0.5], [0, cell * down, (top + cell / 2) * down - 0.5]]
    grid = cv2.warpAffine(values, np.array(move), (cells, cells), flags=_SAMPLING, borderMode=cv2.BORDER_REPLICATE)
    grid[max(1, round((size_hw[0] - top) * cells / side)) :] = 0
    grid[:, max(1, round((size_hw[1] - left) * cells / side)) :] = 0
    return grid


def enlarge(grid: Array, side: int, visible_hw: tuple[int, int]) -> Array:
    """A window's grid in px, as far as the window lies in the image."""
    step = len(grid) / side
    move = np.array([[step, 0, (step - 1) / 2], [0, step, (step - 1) / 2]])
    return cv2.warpAffine(grid, move, visible_hw[::-1], flags=_SAMPLING, borderMode=cv2.BORDER_REPLICATE)


def to_cells(box_px: Array, window: Window, cells: int) -> Box:
    scaled = (box_px - (window[0], window[1]) * 2) * cells / window[2]
    left, top, right, bottom = np.clip([*np.floor(scaled[:2]), *np.ceil(scaled[2:])], 0, cells).astype(int).tolist()
    return left, top, right, bottom
