"""An 8-bit frame, and the size and tiles in which it is encoded."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property

import numpy as np

from flawscope.arrays import Array
from flawscope.inference import graphs
from flawscope.models.presets import Preset
from flawscope.runtimes.engine import Engines
from flawscope.stages import foreground, fusion, merging, resizing, tiles
from flawscope.stages.exposure import Exposure
from flawscope.stages.frames import Camera
from flawscope.stages.geometry import Box

_MOST_SHRINK = 5  # A graph takes its pixels as floats, so a frame that is larger still is first shrunk here.


@dataclass(frozen=True)
class Tile:
    """What `resizing.tile` gives, on the device."""

    pixels: Array
    grey: Array
    highest: Array
    lowest: Array
    colours: Array
    edges: Array

    @classmethod
    def of(cls, frame: Array, grid_hw: Sequence[int], box: Box, patch_px: int, engines: Engines) -> "Tile":
        """That box of patches, of a uint8 frame that is resized to the grid."""
        (left, top, right, bottom), (height, width), (rows, columns) = box, frame.shape[:2], grid_hw
        shrinks = rows * columns * patch_px**2 <= height * width
        down = resizing.filter_of(height, rows, patch_px, range(top, bottom), shrinks=shrinks)
        across = resizing.filter_of(width, columns, patch_px, range(left, right), shrinks=shrinks)
        inputs = {
            "frame": np.atleast_3d(frame)[down.span, across.span],
            "channels": np.arange(3, dtype=np.int64) * (frame.ndim == 3),
            "down_taps": down.taps,
            "down": down.weights,
            "across_taps": across.taps,
            "across": across.weights,
        }
        return cls(*graphs.run(engines, graphs.TILE, *(each.name for each in fields(cls)), **inputs))

    @classmethod
    def of_patches(cls, pixels: Array, patch_px: int, engines: Engines) -> "Tile":
        """Pixels that are whole patches already."""
        rows, columns = (side // patch_px for side in pixels.shape[:2])
        return cls.of(pixels, (rows, columns), (0, 0, columns, rows), patch_px, engines)

    @property
    def grid_hw(self) -> tuple[int, int]:
        return self.colours.shape[0], self.colours.shape[1]

    def merged(self) -> Array:
        return merging.merged_tokens(np.asarray(self.highest), np.asarray(self.lowest), self.grid_hw)


@dataclass(frozen=True)
class Preprocessed:
    size_hw: tuple[int, int]
    read: Callable[[], Array]  # A stored image that is already encoded need not be decoded again.
    tiling: tiles.Tiling
    least_size: float = 0  # of the smallest defect that matters anywhere, in map pixels
    map_scale: float = 0  # map pixels to a px of the good images
    _tiles: list[Tile] = field(default_factory=list, init=False, repr=False, compare=False)

    @classmethod
    def of(
        cls, size_hw: Sequence[int], read: Callable[[], Array], camera: Camera, preset: Preset, patch_px: int
    ) -> "Preprocessed":
        size = camera.typical_hw if camera.fixed_size else tiles.nearest_usual_size(size_hw[:2], camera.typical_hw)
        tiling = tiles.plan(size, preset.side_patches, patch_px, preset.min_defect_px)
        scale = fusion.MAP_SCALE * tiling.grid_hw[1] / size[1]
        return cls((size_hw[0], size_hw[1]), read, tiling, (preset.min_defect_px or 0) * scale, scale)

    def least_on_map(self, size_px: float | None) -> float:
        return size_px * self.map_scale if size_px else self.least_size

    def showing(self, frame: Array) -> "Preprocessed":
        """Another picture of the same view."""
        return replace(self, read=lambda: frame)

    @cached_property
    def frame(self) -> Array:
        return self.read()

    @cached_property
    def pixels(self) -> Array:
        """RGB, resized to whole patches, on the host. The first look does without it."""
        return tiles.working_image(self.frame, self.tiling)

    def cut(self, engines: Engines) -> list[Tile]:
        """Row by row."""
        if not self._tiles:
            grid_hw, px = self.tiling.grid_hw, self.tiling.patch_px
            huge = self.frame.shape[0] * self.frame.shape[1] > grid_hw[0] * grid_hw[1] * (_MOST_SHRINK * px) ** 2
            source = self.pixels if huge else self.frame
            self._tiles[:] = [Tile.of(source, grid_hw, box, px, engines) for box in tiles.boxes(self.tiling)]
        return self._tiles

    def exposure(self, engines: Engines) -> Exposure:
        return Exposure.of(tiles.stitch([np.asarray(each.grey) for each in self.cut(engines)], self.tiling))

    def barrier(self, engines: Engines) -> Array:
        return foreground.barrier(tiles.stitch([np.asarray(each.edges) for each in self.cut(engines)], self.tiling))
