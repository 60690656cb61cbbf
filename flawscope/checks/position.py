"""For a fixtured part: is everything in its place?

The memory bank passes a bottle with no label, since bare glass is known, and one juice under another's label, since
both are. So the frame is held against one whole good part, place by place and both ways.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar, Self

import cv2
import numpy as np
from array_api_compat import array_namespace

from flawscope.arrays import Array
from flawscope.checks.interface import Examples, Features, Patches, Reading, Run
from flawscope.stages.geometry import far_apart
from flawscope.stages.tensors import Named, squares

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
    sizes: Array  # [n]: the squared length of each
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
        sizes, reach = _sizes(usual), _reach(usual.shape[1:3])
        gaps = [
            _gaps(grid, usual[other : other + 1], **reach)[0]
            for i, grid in enumerate(usual[:16])
            for other in _by_likeness(grid, usual, sizes)[:2]
            if other != i
        ]
        mean = np.mean(gaps or [0 * parts[0, ..., 0]], axis=0)
        return cls(parts, _sizes(parts), cv2.GaussianBlur(mean, (0, 0), 1) + _FLOOR)

    @staticmethod
    def graph(
        keys: Array,
        sources: Array,
        counted: Array,
        down: Array,
        across: Array,
        near_rows: Array,
        beyond: Array,
        tried: Array,
        parts: Array,
        sizes: Array,
    ) -> Named:
        """`gaps` is a grid for each of the most alike parts. `tried` counts those."""
        grid = _pooled(_chosen(keys)[sources], counted, down, across)
        return {"gaps": _gaps(grid, parts[_by_likeness(grid, parts, sizes)[tried]], near_rows, beyond)}

    def score(self, frame: Features, run: Run) -> Reading:
        size, tried = self.usual.shape, np.arange(min(_TRIED, len(self.parts)), dtype=np.int64)
        seen = {"keys": frame.keys, "sources": frame.sources, "counted": frame.counted.astype(np.float32)}
        geometry = _pooling(frame.sources.shape, size) | _reach(size)
        (gaps,) = run("gaps", **seen, **geometry, tried=tried, parts=self.parts, sizes=self.sizes)
        # Components are larger than a patch, and single patches are noise.
        heat = min((cv2.GaussianBlur(each, (0, 0), 1) for each in gaps * (_inside(size) / self.usual)), key=np.max)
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
    size_hw = (max(1, round(rows * scale)), max(1, round(columns * scale)))
    return np.stack([_pooled(_chosen(x.keys), x.counted, **_pooling(x.counted.shape, size_hw)) for x in frames])


def _chosen(keys: Array) -> Array:
    return array_namespace(keys).concat([keys[..., :-3][..., :_COMPONENTS], keys[..., -3:]], axis=-1)


@lru_cache(maxsize=16)
def _pooling(grid_hw: tuple[int, ...], size_hw: tuple[int, ...]) -> Named:
    """A matrix for each axis. Blurred, a patch changes little when the part moves by less than a patch."""

    def matrix(length: int, pooled: int) -> Array:
        averages = cv2.resize(np.eye(length, dtype=np.float32), (length, pooled), interpolation=cv2.INTER_AREA)
        return cv2.GaussianBlur(averages, (1, 0), _BLUR)

    return dict(zip(("down", "across"), map(matrix, grid_hw, size_hw), strict=True))


def _pooled(grid: Array, counted: Array, down: Array, across: Array) -> Array:
    narrower = across @ (grid * counted[..., None])
    return (down @ narrower.reshape(grid.shape[0], -1)).reshape(down.shape[0], across.shape[0], -1)


@lru_cache(maxsize=16)
def _inside(size_hw: tuple[int, ...]) -> Array:
    """As the part moves, things enter and leave at the frame's border."""
    down, across = (np.minimum(np.arange(n), np.arange(n)[::-1]).clip(0, _REACH) / _REACH for n in size_hw)
    return np.minimum.outer(down, across).astype(np.float32) ** 2


def _sizes(parts: Array) -> Array:
    return np.einsum("ijkl,ijkl->i", parts, parts)


def _by_likeness(grid: Array, parts: Array, sizes: Array) -> Array:
    distances = sizes - 2 * (parts.reshape(parts.shape[0], -1) @ grid.reshape(-1))
    return array_namespace(grid).argsort(distances, stable=False)


@lru_cache(maxsize=16)
def _reach(size_hw: tuple[int, ...]) -> Named:
    """The rows that are near each row; and for each column, a penalty on the patches of those rows that are not."""
    (rows, columns), shifts = (np.arange(n, dtype=np.int64) for n in size_hw), np.arange(-_REACH, _REACH + 1)
    beyond = np.float32(1e9) * (np.abs(np.tile(columns, len(shifts))[:, None] - columns) > _REACH)
    return {"near_rows": (rows[:, None] + shifts).clip(0, len(rows) - 1), "beyond": beyond}


def _gaps(grid: Array, parts: Array, near_rows: Array, beyond: Array) -> Array:
    """[parts, rows, columns]: the squared distance to the most alike patch near that place, the worse of both ways."""
    xp = array_namespace(grid)

    def within_reach(wanted: Array, found: Array) -> Array:
        extended = xp.concat([-2 * found, squares(found)[..., None]], axis=3)[:, near_rows]
        near = extended.reshape(found.shape[0], found.shape[1], -1, extended.shape[4])
        query = xp.concat([wanted, xp.ones_like(wanted[..., :1])], axis=3)
        return xp.min(near @ query.swapaxes(2, 3) + beyond, axis=2) + squares(wanted)

    return xp.maximum(within_reach(grid[None], parts), within_reach(parts, grid[None])).clip(0)
