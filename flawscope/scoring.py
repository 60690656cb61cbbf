"""From a working image to its raw map. Live images and left-out good ones both come this way."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from flawscope.arrays import Array
from flawscope.presets import Preset
from flawscope.runtimes.engine import Engines
from flawscope.stages import memory, tiles
from flawscope.stages.frames import Camera

_BATCH = 4  # tiles in one call, which bounds the memory that a large image needs


@dataclass(frozen=True)
class Working:
    """An image at the size at which it is encoded."""

    pixels: Array
    tiling: tiles.Tiling

    @classmethod
    def of(cls, frame: Array, camera: Camera, preset: Preset) -> "Working":
        size = camera.typical_hw if camera.fixed_size else tiles.nearest_usual_size(frame.shape[:2], camera.typical_hw)
        tiling = tiles.plan(size, preset.side_patches, preset.patch_px)
        return cls(tiles.working_image(frame, tiling), tiling)


def describe(working: Working, preset: Preset, engines: Engines) -> Iterator[Array]:
    """The descriptors of each tile."""
    cut = tiles.cut(working.pixels, working.tiling)
    for start in range(0, len(cut), _BATCH):
        (patches,) = engines(preset.encoder).run({"pixels": np.stack(cut[start : start + _BATCH])}, ["patches"])
        yield from map(memory.descriptors, patches)


def raw_map(working: Working, good: memory.Memory, preset: Preset, engines: Engines) -> Array:
    """One score for each patch."""
    tiling = working.tiling
    maps = [memory.distances(tile, good).reshape(tiling.tile_hw) for tile in describe(working, preset, engines)]
    return tiles.stitch(maps, tiling)
