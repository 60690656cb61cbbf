"""An 8-bit frame, and the size and tiles in which it is encoded."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from flawscope.arrays import Array
from flawscope.models.presets import Preset
from flawscope.stages import fusion, tiles
from flawscope.stages.frames import Camera


@dataclass(frozen=True)
class Preprocessed:
    size_hw: tuple[int, int]
    read: Callable[[], Array]  # A stored image that is already encoded need not be decoded again.
    tiling: tiles.Tiling
    least_size: float = 0  # of the smallest defect that matters anywhere, in map pixels
    map_scale: float = 0  # map pixels to a px of the good images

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
        """RGB, resized to whole patches."""
        return tiles.working_image(self.frame, self.tiling)
