"""The size at which an image is encoded, its cutting into tiles, and the joining of their maps.

The working image is the whole frame resized to whole patches, so a map of patches covers the frame edge to edge.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from flawscope.arrays import Array
from flawscope.stages.geometry import Box

_MAX_SHRINK = 4  # A large frame is shrunk no further than this, and tiled.
_MIN_SHORT_SIDE = 4 / 7  # of a square's side: a long frame is not shrunk thinner than this, and tiled.
_SEEN, _MAX_ENLARGEMENT = 10 / 14, 2  # The least defect is given this much of a patch, if doubling the frame is enough.
_OVERLAP = 4  # patches; each is then taken from a tile that sees two patches beyond it
MAX_SIDE = 64  # patches; what the encoders are exported for
_SIZE_STEP = 2 ** (1 / 3)
_PADDING_RGB = (124, 116, 104)  # zero once normalised, which is how SAM and Grounding DINO pad


@dataclass(frozen=True)
class Tiling:
    """All but `patch_px` count patches."""

    grid_hw: tuple[int, int]
    tile_hw: tuple[int, int]
    tops: tuple[int, ...]
    lefts: tuple[int, ...]
    patch_px: int

    @property
    def count(self) -> int:
        return len(self.tops) * len(self.lefts)


def nearest_usual_size(size_hw: Sequence[int], typical_hw: Sequence[int]) -> tuple[float, float]:
    """Round shape and scale to steps from the typical size.

    Frames that differ by a few pixels are then encoded alike, and an engine meets few shapes.
    """
    tall, wide = (math.log(side / usual, _SIZE_STEP) for side, usual in zip(size_hw, typical_hw, strict=True))
    scale, stretch = round((tall + wide) / 2), round(tall - wide) / 2
    return typical_hw[0] * _SIZE_STEP ** (scale + stretch), typical_hw[1] * _SIZE_STEP ** (scale - stretch)


def plan(size_hw: Sequence[float], side_patches: int, patch_px: int, min_defect_px: float | None = None) -> Tiling:
    """An ordinary frame becomes one tile of its own shape, with as many patches as a square of `side_patches`."""
    height, width = size_hw
    side_px = side_patches * patch_px
    thin = min(1, _MIN_SHORT_SIDE * side_px / min(height, width))
    scale = max(side_px / math.sqrt(height * width), thin, 1 / _MAX_SHRINK)
    if min_defect_px:
        scale = max(scale, min(_SEEN * patch_px / min_defect_px, _MAX_ENLARGEMENT))
    rows, columns = (max(2, round(side * scale / patch_px)) for side in (height, width))
    budget = round(1.3 * side_patches**2)  # Attention costs the square of the patches in a tile.
    short_tile, short_starts = _split(min(rows, columns), math.isqrt(budget))
    long_tile, long_starts = _split(max(rows, columns), min(MAX_SIDE, budget // short_tile))
    if rows <= columns:
        return Tiling((rows, columns), (short_tile, long_tile), short_starts, long_starts, patch_px)
    return Tiling((rows, columns), (long_tile, short_tile), long_starts, short_starts, patch_px)


def _split(length: int, limit: int) -> tuple[int, tuple[int, ...]]:
    if length <= limit:
        return length, (0,)
    count = math.ceil((length - _OVERLAP) / (limit - _OVERLAP))
    tile = math.ceil((length + (count - 1) * _OVERLAP) / count)
    return tile, tuple(i * (length - tile) // (count - 1) for i in range(count))


def resize_rgb(pixels: Array, size_hw: Sequence[int]) -> Array:
    """uint8 grey or RGB, to RGB of that size. Shrinking averages, so that every pixel counts."""
    shrinks = size_hw[0] * size_hw[1] < pixels.shape[0] * pixels.shape[1]
    if pixels.ndim == 2 and not shrinks:  # OpenCV's bicubic rounds one channel and three differently.
        pixels = cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)
    resized = cv2.resize(pixels, (size_hw[1], size_hw[0]), interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC)
    return cv2.cvtColor(resized, cv2.COLOR_GRAY2RGB) if resized.ndim == 2 else resized


def resize_map(heat: Array, size_hw: Sequence[int]) -> Array:
    shrinks = size_hw[0] * size_hw[1] < heat.size
    return cv2.resize(heat, (size_hw[1], size_hw[0]), interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)


def working_image(pixels: Array, tiling: Tiling) -> Array:
    return resize_rgb(pixels, [side * tiling.patch_px for side in tiling.grid_hw])


def cut(working: Array, tiling: Tiling) -> list[Array]:
    """The tiles, row by row."""
    px = tiling.patch_px
    return [working[top * px : bottom * px, left * px : right * px] for left, top, right, bottom in boxes(tiling)]


def boxes(tiling: Tiling) -> list[Box]:
    """Of the tiles, in patches."""
    rows, columns = tiling.tile_hw
    return [(x, y, x + columns, y + rows) for y in tiling.tops for x in tiling.lefts]


def sort_into_tiles(regions: Sequence[Box], tiling: Tiling) -> dict[Box, list[Box]]:
    """Each box, in patches, under the tile whose middle is nearest to its own, and cut to that tile."""
    rows, columns = tiling.tile_hw
    held: dict[Box, list[Box]] = {}
    for left, top, right, bottom in regions:
        x = tiling.lefts[np.abs(2 * np.array(tiling.lefts) + columns - left - right).argmin()]
        y = tiling.tops[np.abs(2 * np.array(tiling.tops) + rows - top - bottom).argmin()]
        inside = (max(left, x), max(top, y), min(right, x + columns), min(bottom, y + rows))
        held.setdefault((x, y, x + columns, y + rows), []).append(inside)
    return held


def stitch(maps: Sequence[Array], tiling: Tiling) -> Array:
    """Join one map for each tile. A map may have several cells to a patch, and further axes after its first two."""
    if len(maps) == 1:
        return maps[0]
    cells = maps[0].shape[0] // tiling.tile_hw[0]
    downs = _own_parts(tiling.tops, tiling.tile_hw[0], cells)
    acrosses = _own_parts(tiling.lefts, tiling.tile_hw[1], cells)
    tiles = iter(maps)
    return np.concatenate([np.concatenate([next(tiles)[down, x] for x in acrosses], axis=1) for down in downs])


def _own_parts(starts: Sequence[int], tile: int, cells: int) -> list[slice]:
    """The part of each tile that lies nearer to its middle than to a neighbour's."""
    seams = [0, *((starts[i] + tile + starts[i + 1]) // 2 for i in range(len(starts) - 1)), starts[-1] + tile]
    return [slice((seams[i] - start) * cells, (seams[i + 1] - start) * cells) for i, start in enumerate(starts)]


def window_pixels(pixels: Array, window: Sequence[int], side: int) -> Array:
    """A square (left, top, side in px) as RGB of `side` px. Past the right and bottom edges it is grey."""
    left, top, size = window
    inside = pixels[top : top + size, left : left + size]
    height, width = (max(1, round(length * side / size)) for length in inside.shape[:2])
    square = np.full((side, side, 3), _PADDING_RGB, np.uint8)
    square[:height, :width] = resize_rgb(inside, (height, width))
    return square
