"""The frozen encoder's features of the training examples, computed once and kept on disk in shards.

They come from the engine that will later inspect, so the head learns that engine's rounding too.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache as memoised
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from flawscope.arrays import Array
from flawscope.inference import refine
from flawscope.inference.encoder import encode
from flawscope.inference.preprocess import Preprocessed
from flawscope.io import cache
from flawscope.learning.examples import Example, Examples
from flawscope.models.presets import Preset, Zoom
from flawscope.progress import track
from flawscope.runtimes.engine import Engines
from flawscope.runtimes.graphs import graph_card
from flawscope.runtimes.target import Target
from flawscope.stages import zoom
from flawscope.stages.fusion import MAP_SCALE
from flawscope.stages.tiles import Tiling

_SHARD = 100


@dataclass(frozen=True)
class Features:
    stages: list[Array]  # int8 [stages, rows, columns, width], mapped from disk
    masks: list[Array]  # uint8 [MAP_SCALE * rows, MAP_SCALE * columns]
    products: Array
    kinds: Array
    # For a star graph. Only covered positions are stored.
    covers: list[Array]  # bool [regions, rows, columns]
    nodes: list[Array]  # int8 [covered, 2, stages, width]: of the magnified region, and of its anchor

    def star(self, index: int) -> tuple[Array, ...]:
        """Regions, anchors and cover on the whole grid."""
        if not self.covers:
            return ()
        cover, nodes = self.covers[index], self.nodes[index]
        placed = np.zeros((*cover.shape, *nodes.shape[1:]), np.int8)
        placed[cover] = nodes
        return *placed.transpose(3, 0, 4, 1, 2, 5), cover

    @property
    def step(self) -> float:
        return _step(self.stages[0].shape[-1])


def _step(width: int) -> float:
    """No value of a layer-normalised vector passes the root of its width, so int8 holds it without clipping."""
    return width**0.5 / 127


def _whole_numbers(stages: Array) -> Array:
    return np.rint(stages / _step(stages.shape[-1])).astype(np.int8)


def cached_features(examples: Examples, preset: Preset, target: Target, folder: Path, *, star: bool) -> Features:
    engines, patch_px = memoised(target.engine), graph_card(preset.encoder).patch_px
    preset = preset.model_copy(update={"merges_background": False})  # The head learns from every patch's own features.
    key = cache.fingerprint(examples.key, target.graph_key(preset.encoder), preset.side_patches)
    if star:
        preset = preset.model_copy(update={"zoom": preset.zoom or Zoom()})
        code = cache.code_digest("flawscope.inference:refine.py", "flawscope.stages:zoom.py")
        key = cache.fingerprint(key, preset.model_dump(include={"zoom", "upscaler"}), code)
    for network in filter(None, (preset.encoder, star and preset.upscaler)):
        engines(network)  # An export must not run under the bar below.
    shards = []
    for start in track(range(0, len(examples.makers), _SHARD), "Encoding examples"):
        chosen = range(start, min(start + _SHARD, len(examples.makers)))
        encoded = partial(_encoded, preset=preset, engines=engines, patch_px=patch_px, star=star)
        build = partial(_write_shard, examples, chosen, encoded)
        shards.append(cache.built(folder / f"{key}-{chosen.start}-{chosen.stop}", build))

    def joined(name: str) -> list[Array]:
        return [row for shard in shards for row in np.load(shard / f"{name}.npy", mmap_mode="r")]

    covers, nodes = (joined("covers"), []) if star else ([], [])
    for shard in shards * star:
        counts = np.load(shard / "covers.npy").sum(axis=(1, 2, 3))
        nodes += np.split(np.load(shard / "nodes.npy", mmap_mode="r"), counts.cumsum()[:-1])
    return Features(
        joined("stages"), joined("masks"), np.array(joined("products")), np.array(joined("kinds")), covers, nodes
    )


def _write_shard(
    examples: Examples, chosen: Sequence[int], encoded: Callable[[Example, int], dict[str, Array]], folder: Path
) -> None:
    with ThreadPoolExecutor(3) as pool:  # One draws or decodes while another encodes.
        made = pool.map(lambda index: [encoded(example, index) for example in examples.makers[index]()], chosen)
        rows = [row for some in made for row in some]
    for name in rows[0]:
        column = [row[name] for row in rows]
        np.save(folder / f"{name}.npy", np.concatenate(column) if name == "nodes" else np.array(column))


def _encoded(
    example: Example, index: int, *, preset: Preset, engines: Engines, patch_px: int, star: bool
) -> dict[str, Array]:
    side = preset.side_patches
    tiling = Tiling((side, side), (side, side), (0,), (0,), patch_px)
    working = Preprocessed((example.image.shape[0], example.image.shape[1]), lambda: example.image, tiling)
    mask = cv2.resize(example.mask.astype(np.uint8) * 255, (MAP_SCALE * side,) * 2, interpolation=cv2.INTER_AREA)
    row = {"masks": mask, "products": np.array(example.product), "kinds": np.array(example.kind)}
    if not star or preset.zoom is None:
        return row | {"stages": _whole_numbers(encode(working.cut(engines)[0], preset, engines).stages())}
    regions = zoom.regions(_fallible_expert(mask, index), preset.zoom.regions, preset.zoom.sides)
    graph = refine.star_of(working, (0, 0, side, side), regions, preset, engines)
    covered = graph.cover > 0
    nodes = np.stack([np.moveaxis(each, 1, 3)[covered] for each in (graph.regions, graph.anchors)], axis=1)
    covers = np.pad(covered, ((0, preset.zoom.regions - len(regions)), (0, 0), (0, 0)))
    return row | {"stages": _whole_numbers(graph.stages), "covers": covers, "nodes": _whole_numbers(nodes)}


def _fallible_expert(mask: Array, seed: int) -> Array:
    """There is no trained expert yet. This one finds most flaws, and always something else, so a region is no label."""
    rng = np.random.default_rng(seed)
    heat = (mask > 0) * np.float32(rng.random() < 0.85)
    for _ in range(rng.integers(1, 3) if not heat.any() else rng.integers(2)):
        cv2.circle(
            heat, rng.integers(len(mask), size=2).tolist(), int(rng.integers(1, len(mask) // 8)), (1,), cv2.FILLED
        )
    return heat
