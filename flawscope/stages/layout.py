"""Position-aware scoring, for a part that sits still: what every good part has at a place must be found near it.

The memory asks whether each patch of an image is known. That passes a bottle with no label, since bare glass is known.
This asks the reverse. Grids are [rows, columns, width] projected descriptors.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from flawscope.arrays import Array
from flawscope.stages.geometry import far_apart

LEAST_PARTS = 3
_PATCHES = 1024  # A finer grid is pooled to about this, so that the reach is a share of the frame.
_REACH = 2  # patches
_KEPT = 8  # good parts, as unlike each other as can be
_STILL = 0.5  # A good patch's distance to its own place in the other parts, over that to a place far away.
_MARGIN, _FLOOR = 1.5, 0.03  # A place counts from this many times its usual distance, plus this.
_CREEP = 0.8
_SPREAD, _WEIGHT = 1.3, 3.0  # Components are larger than a patch, and single patches are noise.


@dataclass(frozen=True)
class Layout:
    parts: Array  # [rows, columns, n, width + 2], see _extended
    allowed: Array  # [rows, columns]: the distance from which a place counts


def pooled(grid: Array, size_hw: Sequence[int] | None = None) -> Array:
    if size_hw is None:
        scale = min(1, (1.3 * _PATCHES / (grid.shape[0] * grid.shape[1])) ** 0.5)
        size_hw = [max(1, round(side * scale)) for side in grid.shape[:2]]
    if grid.shape[:2] == tuple(size_hw):
        return grid
    planes = [cv2.resize(plane, size_hw[::-1], interpolation=cv2.INTER_AREA) for plane in np.moveaxis(grid, 2, 0)]
    return np.stack(planes, axis=2)


def is_fixtured(grids: Sequence[Array]) -> bool:
    """Whether the other good parts hold each patch in its own place far better than anywhere else."""
    if len(grids) < LEAST_PARTS:
        return False
    rows, columns, width = grids[0].shape
    y, x = np.divmod(np.arange(rows * columns), columns)
    near = (abs(y[:, None] - y) <= _REACH) & (abs(x[:, None] - x) <= _REACH)
    flat = [grid.reshape(-1, width) for grid in grids[:4]]
    here = elsewhere = 0.0
    for i, own in enumerate(flat):
        gaps = np.min([_extended(own, 0) @ _extended(other, 1).T for other in flat[:i] + flat[i + 1 :]], axis=0)
        here += gaps.min(axis=1, where=near, initial=4).mean()
        elsewhere += gaps.min(axis=1, where=~near, initial=4).mean()
    return bool(here < _STILL * elsewhere)


def learn(grids: Sequence[Array], nudged: Sequence[Array]) -> Layout:
    """From two or more distinct good parts. `nudged` are views of some, moved by part of a patch.

    A fixture may hold every good part to the pixel, and the camera still creep.
    """
    kept = far_apart(np.reshape(grids, (len(grids), -1)), _KEPT)
    parts = _extended(np.stack([grids[i] for i in kept], axis=2), 0)
    usual = np.mean(
        [_gaps(grid, parts)[..., np.not_equal(kept, i)].min(axis=2) for i, grid in enumerate(grids)], axis=0
    )
    creep = np.max([_gaps(grid, parts).min(axis=2) for grid in nudged], axis=0, initial=0) if nudged else 0 * usual
    spread = cv2.dilate(creep, np.ones((3, 3), np.uint8))
    return Layout(parts, np.maximum(_MARGIN * cv2.GaussianBlur(usual, (0, 0), 1), _CREEP * spread) + _FLOOR)


def missing(grid: Array, layout: Layout) -> Array:
    """[rows, columns] of the layout, on the scale of the memory's distances. It is zero where nothing is amiss."""
    gaps = _gaps(pooled(grid, layout.allowed.shape), layout.parts).min(axis=2)
    return _WEIGHT * cv2.GaussianBlur(np.maximum(gaps - layout.allowed, 0), (0, 0), _SPREAD)


def _extended(vectors: Array, side: int) -> Array:
    """Two more columns, such that the product of a vector of side 0 and one of side 1 is their squared distance."""
    squares = np.einsum("...i,...i->...", vectors, vectors)[..., None]
    ones = np.ones_like(squares)
    return np.concatenate([-2 * vectors, ones, squares] if side else [vectors, squares, ones], axis=-1)


def _gaps(grid: Array, parts: Array) -> Array:
    """[rows, columns, n]: from each good part's patch to the most alike one of `grid` within reach."""
    padded = np.pad(_extended(grid, 1), ((_REACH, _REACH), (_REACH, _REACH), (0, 0)), mode="edge")
    across = sliding_window_view(padded, 2 * _REACH + 1, axis=1)
    rows = [parts @ across[down : down + len(grid)] for down in range(2 * _REACH + 1)]
    return np.minimum.reduce(np.moveaxis(np.minimum.reduce(rows), 3, 0).copy())
