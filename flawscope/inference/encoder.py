"""Pixels through the image encoder, which skips their plain ground."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from flawscope.arrays import Array
from flawscope.models.presets import Preset
from flawscope.runtimes.engine import Engines
from flawscope.stages import memory_bank, merging

_BATCH = 4  # tiles in one call, which bounds the memory that a large image needs


@dataclass(frozen=True)
class Encoded:
    """One tile or region."""

    tokens: Array  # [layers, kept, width]
    kept: Array  # the patches that were encoded, numbered row by row
    sources: Array  # [rows, columns]: the token that stands for each patch

    @classmethod
    def of_grid(cls, stages: Array) -> "Encoded":
        layers, rows, columns, width = stages.shape
        numbers = np.arange(rows * columns)
        return cls(stages.reshape(layers, -1, width), numbers, numbers.reshape(rows, columns))

    def stages(self) -> Array:
        """[layers, rows, columns, width]"""
        return self.tokens.take(self.sources, axis=1)

    def descriptors(self) -> Array:
        """[kept, width]"""
        return memory_bank.descriptors(self.tokens.sum(axis=0), self.kept, self.sources)


def encode(images: Iterable[Array], preset: Preset, engines: Engines, patch_px: int) -> Iterator[Encoded]:
    """Images have one size. Neighbours that keep as many patches share a call."""
    choose = merging.merged_tokens if preset.merges_background else merging.all_patches

    def chosen(pixels: Array) -> tuple[Array, Array, Array]:
        numbers = choose(pixels, patch_px)
        kept, sources = np.unique(numbers, return_inverse=True)
        return pixels, kept, sources.reshape(numbers.shape)

    for _, alike in itertools.groupby(map(chosen, images), lambda each: len(each[1])):
        while batch := list(itertools.islice(alike, _BATCH)):
            pixels, kept, sources = zip(*batch, strict=True)
            (tokens,) = engines(preset.encoder).run({"pixels": np.stack(pixels), "kept": np.stack(kept)}, ["stages"])
            yield from map(Encoded, tokens, kept, sources)
