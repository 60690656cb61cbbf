"""Tiles through the image encoder, which skips their plain ground."""

from dataclasses import dataclass

import numpy as np

from flawscope.arrays import Array
from flawscope.errors import EngineError
from flawscope.inference import graphs
from flawscope.inference.preprocess import Tile
from flawscope.models.presets import Preset
from flawscope.runtimes.engine import Engines
from flawscope.stages import merging


@dataclass(frozen=True)
class Encoded:
    """One tile or region."""

    tokens: Array  # [1, layers, kept, width], perhaps on the device
    kept: Array  # the patches that were encoded, numbered row by row
    sources: Array  # [rows, columns]: the token that stands for each patch

    @classmethod
    def of_grid(cls, stages: Array) -> "Encoded":
        layers, rows, columns, width = stages.shape
        numbers = merging.all_patches((rows, columns))
        return cls(stages.reshape(1, layers, -1, width), numbers.ravel(), numbers)

    def stages(self) -> Array:
        """[layers, rows, columns, width]"""
        return np.asarray(self.tokens)[0].take(self.sources, axis=1)

    def descriptors(self, engines: Engines) -> Array:
        """[kept, width], on the device."""
        inputs = {"stages": self.tokens, "kept": self.kept, "sources": self.sources}
        descriptors, total = graphs.run(engines, graphs.DESCRIBE, "descriptors", "total", **inputs)
        require_numbers(total)
        return descriptors


def encode(tile: Tile, preset: Preset, engines: Engines) -> Encoded:
    numbers = tile.merged() if preset.merges_background else merging.all_patches(tile.grid_hw)
    own = numbers.ravel() == np.arange(numbers.size)
    kept = numbers.ravel()[own]
    (tokens,) = engines(preset.encoder).run({"pixels": tile.pixels, "kept": kept[None]}, ["stages"])
    return Encoded(tokens, kept, (own.cumsum(dtype=np.int64) - 1)[numbers])


def require_numbers(*arrays: Array) -> None:
    if not all(np.isfinite(each).all() for each in arrays):
        raise EngineError("The engines gave scores that are not numbers. Try --precision fp32.")
