"""A frame's patches as descriptors and colours, and their match with the memory bank."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from flawscope.arrays import Array
from flawscope.checks.interface import Features, Patches
from flawscope.inference.encoder import Encoded
from flawscope.inference.preprocess import Preprocessed
from flawscope.stages import foreground, memory_bank, tiles
from flawscope.stages.memory_bank import MemoryBank


@dataclass(frozen=True)
class Described:
    """One frame, whatever it is then compared with."""

    descriptors: Array  # [tokens, width]
    token_colours: Array  # [tokens, 3]
    sources: Array  # [rows, columns]: each patch's token
    colours: Array  # [rows, columns, 3]
    barrier: Array  # [rows, columns]
    counted: Array  # [rows, columns], bool: not ignored
    neighbours: dict[int, Array] = field(default_factory=dict)  # by bank: calibration meets each one several times

    def tokens(self) -> Array:
        """[n, width + 3]: descriptor, then colour. What is ignored must not vouch for the same thing elsewhere."""
        kept = np.unique(self.sources[self.counted])
        return np.hstack([self.descriptors, self.token_colours], dtype=np.float32)[kept]

    def patches(self, keys: Array) -> Patches:
        return Patches(keys[self.sources], self.barrier, self.counted)


def describe(image: Preprocessed, encoded: Iterable[Encoded], hidden: Array) -> Described:
    """From each of its tiles. `hidden` is a bool grid; if it would leave no patch, it is left to the finer map."""
    descriptors, grids, count = [], [], 0
    for tile in encoded:
        descriptors.append(tile.descriptors())
        grids.append(tile.sources + count)
        count += len(tile.kept)
    sources = tiles.stitch(grids, image.tiling)
    used, places, numbers = np.unique(sources, return_index=True, return_inverse=True)  # Tiles overlap.
    shades = foreground.lab(image.pixels, image.tiling.patch_px)
    colours = foreground.patch_colours(shades)
    return Described(
        descriptors[0] if len(descriptors) == 1 else np.concatenate(descriptors)[used],
        colours.reshape(-1, 3)[places],
        numbers.reshape(sources.shape),
        colours,
        foreground.barrier(shades),
        ~hidden | hidden.all(),
    )


def matched(frame: Described, bank: MemoryBank) -> Features:
    descriptors, signature = frame.descriptors.astype(np.float32, copy=False), bank.signature()
    match = memory_bank.search(descriptors, frame.token_colours, bank, frame.neighbours.get(signature))
    frame.neighbours[signature] = match.neighbours
    patches = frame.patches(match.keys)
    gaps = foreground.colour_gaps(frame.colours, match.colours[frame.sources])
    return Features(patches, patches.weights(), frame.sources, match.residuals, match.distances, gaps)
