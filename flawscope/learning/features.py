"""The frozen encoder's features of the training examples, computed once and kept on disk in shards.

They come from the engine that will later inspect, so the head learns that engine's rounding too.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from flawscope import cache
from flawscope.arrays import Array
from flawscope.learning.examples import Examples
from flawscope.presets import Preset
from flawscope.progress import track
from flawscope.runtimes.engine import Engine
from flawscope.runtimes.graphs import graph_card
from flawscope.runtimes.target import Target
from flawscope.stages.fusion import CELLS
from flawscope.stages.tiles import resize_rgb

_SHARD = 100


@dataclass(frozen=True)
class Features:
    stages: list[Array]  # int8 [stages, rows, columns, width], mapped from disk
    masks: list[Array]  # uint8 [CELLS * rows, CELLS * columns]
    products: Array
    kinds: Array

    @property
    def step(self) -> float:
        return _step(self.stages[0].shape[-1])


def _step(width: int) -> float:
    """No value of a layer-normalised vector passes the root of its width, so int8 holds it without clipping."""
    return width**0.5 / 127


def cached_features(examples: Examples, preset: Preset, target: Target, folder: Path) -> Features:
    engine = target.engine(preset.encoder)
    side = preset.side_patches * graph_card(preset.encoder).patch_px
    key = cache.fingerprint(examples.key, target.graph_key(preset.encoder), preset.side_patches)
    shards = []
    for start in track(range(0, len(examples.makers), _SHARD), "Encoding examples"):
        chosen = range(start, min(start + _SHARD, len(examples.makers)))
        build = partial(_write_shard, examples, chosen, engine, side, preset.side_patches * CELLS)
        shards.append(cache.built(folder / f"{key}-{chosen.start}-{chosen.stop}", build))

    def joined(name: str) -> list[Array]:
        return [row for shard in shards for row in np.load(shard / f"{name}.npy", mmap_mode="r")]

    return Features(joined("stages"), joined("masks"), np.array(joined("products")), np.array(joined("kinds")))


def _write_shard(
    examples: Examples, chosen: Sequence[int], engine: Engine, side: int, cells: int, folder: Path
) -> None:
    def encode(index: int) -> list[tuple[Array, Array, str, int]]:
        rows = []
        for example in examples.makers[index]():
            stages = engine.run({"pixels": resize_rgb(example.image, (side, side))[None]}, ["stages"])[0][0]
            mask = cv2.resize(example.mask.astype(np.uint8) * 255, (cells, cells), interpolation=cv2.INTER_AREA)
            rows.append(
                (np.rint(stages / _step(stages.shape[-1])).astype(np.int8), mask, example.product, example.kind)
            )
        return rows

    with ThreadPoolExecutor(3) as pool:  # One draws or decodes while another encodes.
        rows = [row for some in pool.map(encode, chosen) for row in some]
    for name, column in zip(("stages", "masks", "products", "kinds"), zip(*rows, strict=True), strict=True):
        np.save(folder / f"{name}.npy", np.array(column))
