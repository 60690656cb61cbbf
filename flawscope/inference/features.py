"""A frame's patches as descriptors and colours, and their match with the memory bank."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from flawscope.arrays import Array
from flawscope.checks.interface import Features, Patches
from flawscope.inference import graphs
from flawscope.inference.encoder import Encoded
from flawscope.inference.preprocess import Preprocessed
from flawscope.runtimes.engine import Engines
from flawscope.stages import memory_bank, tiles

_BATCH = 2048  # tokens whose neighbours are held in memory at once
_MATCHED = ("keys", "residuals", "distances", "neighbour_colours")


@dataclass(frozen=True)
class Described:
    """One frame, whatever it is then compared with. The first two may lie on the device."""

    descriptors: Array  # [tokens, width]
    colours: Array  # [rows, columns, 3]
    places: Array  # [tokens]: a patch that each stands for, numbered row by row
    sources: Array  # [rows, columns]: each patch's token
    barrier: Array  # [rows, columns]
    counted: Array  # [rows, columns], bool: not ignored

    @classmethod
    def of_region(cls, encoded: Encoded, engines: Engines) -> "Described":
        """Magnified regions are compared without their colour."""
        grid = np.zeros(encoded.sources.shape, np.float32)
        return cls(encoded.descriptors(engines), np.dstack([grid] * 3), encoded.kept, encoded.sources, grid, grid == 0)

    @property
    def token_colours(self) -> Array:
        return np.asarray(self.colours).reshape(-1, 3)[self.places]

    def tokens(self) -> Array:
        """[n, width + 3]: descriptor, then colour. What is ignored must not vouch for the same thing elsewhere."""
        kept = np.unique(self.sources[self.counted])
        return np.hstack([self.descriptors, self.token_colours], dtype=np.float32)[kept]

    def patches(self, basis: Array) -> Patches:
        keys = memory_bank.keys_of(np.asarray(self.descriptors), self.token_colours, basis)
        return Patches(keys[self.sources], self.barrier, self.counted)


def describe(image: Preprocessed, encoded: Iterable[Encoded], hidden: Array, engines: Engines) -> Described:
    """From each of its tiles. `hidden` is a bool grid; if it would leave no patch, it is left to the finer map."""
    cut, rest = image.cut(engines), (image.barrier(engines), ~hidden | hidden.all())
    if len(cut) == 1:
        (tile,) = encoded
        return Described(tile.descriptors(engines), cut[0].colours, tile.kept, tile.sources, *rest)
    descriptors, grids, count = [], [], 0
    for tile in encoded:
        descriptors.append(np.array(tile.descriptors(engines)))
        grids.append(tile.sources + count)
        count += len(tile.kept)
    sources = tiles.stitch(grids, image.tiling)
    used, places, numbers = np.unique(sources, return_index=True, return_inverse=True)  # Tiles overlap.
    colours = tiles.stitch([np.asarray(each.colours) for each in cut], image.tiling)
    return Described(np.concatenate(descriptors)[used], colours, places, numbers.reshape(sources.shape), *rest)


def matched(frame: Described, bank: dict[str, Array], engines: Engines) -> Features:
    """`bank` has a MemoryBank's arrays."""

    def match(descriptors: Array, places: Array) -> list[Array]:
        if isinstance(descriptors, np.ndarray):  # Calibration keeps them in half precision.
            descriptors = descriptors.astype(np.float32, copy=False)
        inputs = {"patches": descriptors, "grid": frame.colours, "places": places}
        return graphs.run(engines, graphs.MATCH, *_MATCHED, **inputs, **bank)

    if len(frame.places) <= _BATCH:
        found = match(frame.descriptors, frame.places)
    else:
        runs = (slice(start, start + _BATCH) for start in range(0, len(frame.places), _BATCH))
        batches = ([*map(np.array, match(np.asarray(frame.descriptors)[x], frame.places[x]))] for x in runs)
        found = [np.concatenate(each) for each in zip(*batches, strict=True)]
    keys, residuals, distances, colours = found
    return Features(keys, residuals, distances, colours, frame.colours, frame.sources, frame.barrier, frame.counted)
