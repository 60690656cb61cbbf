"""For a fixtured part: is everything in its place?

The memory bank passes a bottle with no label, since bare glass is known, and one juice under another's label, since
both are. So the frame is held against one whole good part, place by place and both ways.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from flawscope.arrays import Array
from flawscope.checks.interface import Examples, Features, Patches, Reading
from flawscope.stages.geometry import far_apart

_PATCHES = 1400  # A finer grid is pooled to this, so that the reach is a share of the frame.
_COMPONENTS = 45
_BLUR = 0.8  # patches
_REACH = 2  # patches
_KEPT = 32  # good parts, the least alike ones
_TRIED = 3  # good parts, the most alike ones
_FLOOR = 0.05  # of a place's usual squared distance
_FIXTURED = 0.87


@dataclass(frozen=True)
class Position:
    least: ClassVar[float] = 1.8
    spread: ClassVar[float] = 0.2
    share: ClassVar[float] = 1  # Its least level mostly lies higher.
    gross: ClassVar[bool] = True
    patches: ClassVar[int] = 2

    parts: Array  # [n, rows, columns, width]
    usual: Array  # [rows, columns]: how far a good part lies from the most alike other one

    @classmethod
    def fit(cls, examples: Examples) -> Self | None:
        if not examples.fixtured or not examples.usual:
            return None
        parts = _grids([each.patches for each in (*examples.usual, *examples.rare)])
        usual = parts[: len(examples.usual)]
        if len(usual) > _KEPT:
            sketches = usual[:, ::2, ::2, :: _COMPONENTS // 9].reshape(len(usual), -1)
            parts = np.concatenate([usual[far_apart(sketches, _KEPT)], parts[len(usual) :]])
        pairs = [
            (grid, usual[other]) for i, grid in enumerate(usual[:16]) for other in _alike(grid, usual, 2) if other != i
        ]
        gaps = np.mean([_gaps(*pair) for pair in pairs] or [0 * parts[0, ..., 0]], axis=0)
        return cls(parts, cv2.GaussianBlur(gaps, (0, 0), 1) + _FLOOR)

    def score(self, frame: Features) -> Reading:
        grid = _pooled(frame.patches, self.usual.shape)
        excesses = (_gaps(grid, self.parts[i]) / self.usual for i in _alike(grid, self.parts, _TRIED))
        # Components are larger than a patch, and single patches are noise.
        heat = min((cv2.GaussianBlur(each * _inside(each.shape), (0, 0), 1) for each in excesses), key=np.max)
        return Reading(heat, ["missing or misplaced"])


def is_fixtured(frames: Sequence[Patches]) -> bool:
    """Whether what sets a place apart in one frame mostly does so in the next. It takes three frames."""
    return len(frames) >= 3 and likeness_in_place(frames) > _FIXTURED


def likeness_in_place(frames: Sequence[Patches]) -> float:
    grids = _grids(frames)[..., :-3]
    centred = (grids - grids.mean(axis=(1, 2), keepdims=True)).reshape(len(grids), -1)
    centred /= np.linalg.norm(centred, axis=1, keepdims=True) + 1e-9
    return float(np.median((centred @ centred.T)[np.triu_indices(len(grids), 1)]))


def _grids(frames: Sequence[Patches]) -> Array:
    rows, columns = frames[0].counted.shape
    scale = min(1, (_PATCHES / (rows * columns)) ** 0.5)
    return np.stack([_pooled(each, (max(1, round(rows * scale)), max(1, round(columns * scale)))) for each in frames])


def _pooled(frame: Patches, size_hw: Sequence[int]) -> Array:
    grid = np.dstack([frame.keys[..., :_COMPONENTS], frame.keys[..., -3:]]) * frame.counted[..., None]
    fours = np.array_split(grid, range(4, grid.shape[2], 4), axis=2)  # OpenCV's limit
    pooled = (cv2.resize(each, size_hw[::-1], interpolation=cv2.INTER_AREA) for each in fours)
    # Blurred, a patch changes little when the part moves by less than a patch.
    return np.dstack([cv2.GaussianBlur(each, (0, 0), _BLUR) for each in pooled])


def _inside(size_hw: Sequence[int]) -> Array:
    """As the part moves, things enter and leave at the frame's border."""
    down, across = (np.minimum(np.arange(n), np.arange(n)[::-1]).clip(0, _REACH) / _REACH for n in size_hw)
    return np.minimum.outer(down, across).astype(np.float32) ** 2


def _alike(grid: Array, parts: Array, count: int) -> list[int]:
    flat = parts.reshape(len(parts), -1)
    return np.argsort(np.einsum("ij,ij->i", flat, flat) - 2 * (flat @ grid.ravel()), kind="stable")[:count].tolist()


def _gaps(first: Array, second: Array) -> Array:
    return np.maximum(_within_reach(first, second), _within_reach(second, first))


def _within_reach(wanted: Array, found: Array) -> Array:
    """[rows, columns]: the squared distance from each wanted patch to the most alike found one near its place."""
    padded = np.pad(found, ((_REACH, _REACH), (_REACH, _REACH), (0, 0)), mode="edge")
    extended = np.dstack([-2 * padded, np.einsum("ijk,ijk->ij", padded, padded)])
    across = sliding_window_view(extended, 2 * _REACH + 1, axis=1)
    query = np.dstack([wanted, np.ones(wanted.shape[:2], np.float32)])[:, :, None]
    rows = np.minimum.reduce([query @ across[down : down + len(wanted)] for down in range(2 * _REACH + 1)])
    return np.maximum(rows.min(axis=(2, 3)) + np.einsum("ijk,ijk->ij", wanted, wanted), 0)
