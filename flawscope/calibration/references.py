"""A recipe's stored images, as the encoder sees them."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from flawscope.inference.coarse import Preprocessed
from flawscope.models.presets import Preset
from flawscope.recipes.file import Reference
from flawscope.runtimes.graphs import graph_card
from flawscope.stages import frames


class Decoded(Sequence[Preprocessed]):
    """Decoded when they are asked for, since hundreds of frames do not fit in memory."""

    def __init__(self, stored: Sequence[Reference], camera: frames.Camera, preset: Preset, recipe: str) -> None:
        patch_px = graph_card(preset.encoder).patch_px

        @lru_cache(maxsize=2)
        def working(index: int) -> Preprocessed:
            frame = frames.to_8_bit(stored[index].pixels(), camera, stored[index].name, recipe)
            return Preprocessed.of(frame, camera, preset, patch_px)

        self._working, self._count = working, len(stored)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        return self._working(index)
