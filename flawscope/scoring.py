"""From a working image to its raw map. Live images and left-out good ones both come this way."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from flawscope.arrays import Array
from flawscope.presets import Preset
from flawscope.runtimes.engine import Engines
from flawscope.stages import fineprompt, fusion, memory, tiles
from flawscope.stages.frames import Camera
from flawscope.stages.memory import Memory

_BATCH = 4  # tiles in one call, which bounds the memory that a large image needs
_CONFIDENT, _MAX_BOXES = 0.2, 30


@dataclass(frozen=True)
class Working:
    """An image at the size at which it is encoded."""

    pixels: Array
    tiling: tiles.Tiling

    @classmethod
    def of(cls, frame: Array, camera: Camera, side_patches: int, patch_px: int) -> "Working":
        size = camera.typical_hw if camera.fixed_size else tiles.nearest_usual_size(frame.shape[:2], camera.typical_hw)
        tiling = tiles.plan(size, side_patches, patch_px)
        return cls(tiles.working_image(frame, tiling), tiling)


@dataclass(frozen=True)
class Knowledge:
    """What an image is judged against: good patches, prompts, or both."""

    memory: Memory | None = None
    prompts: Array | None = None  # [positions, 1 + descriptions, width]; position 0 names no place
    caption: Array | None = None  # the detector's token ids


def encode(working: Working, preset: Preset, engines: Engines) -> Iterator[Array]:
    """The encoder's stages for the tiles, a few tiles at a time."""
    cut = tiles.cut(working.pixels, working.tiling)
    for start in range(0, len(cut), _BATCH):
        yield engines(preset.encoder).run({"pixels": np.stack(cut[start : start + _BATCH])}, ["stages"])[0]


def find_boxes(working: Working, knowledge: Knowledge, preset: Preset, engines: Engines) -> Array:
    """The detector's [n, 4] boxes in fractions of the image, the most confident first. None without a detector."""
    if preset.detector is None or knowledge.caption is None:
        return np.zeros((0, 4), np.float32)
    height, width = working.pixels.shape[:2]
    square = tiles.window_pixels(working.pixels, (0, 0, max(height, width)), preset.detector.side)
    inputs = {"pixels": square[None], "token_ids": knowledge.caption[None]}
    (boxes,), (confidences,) = engines(preset.detector).run(inputs, ["boxes", "confidences"])
    best = [i for i in np.argsort(-confidences)[:_MAX_BOXES] if confidences[i] >= _CONFIDENT]
    return np.clip(boxes[best] * np.float32(max(height, width)) / np.array([width, height] * 2, np.float32), 0, 1)


def raw_map(
    working: Working, boxes: Array, knowledge: Knowledge, preset: Preset, engines: Engines
) -> tuple[Array, Array | None]:
    """The map, with several cells to a patch, and how well each description matches each patch."""
    distances: list[Array] = []
    logits: list[Array] = []
    kinds: list[Array] = []
    for stages in encode(working, preset, engines):
        if knowledge.memory:
            each = (memory.distances(memory.descriptors(tile), knowledge.memory) for tile in stages)
            distances += [tile.reshape(working.tiling.tile_hw) for tile in each]
        if preset.head and knowledge.prompts is not None:
            placed = len(boxes) and len(knowledge.prompts) > 1
            text = knowledge.prompts[1 + fineprompt.position_of(boxes[0]) if placed else 0]
            inputs = {"stages": stages, "text": np.repeat(text[None], len(stages), axis=0)}
            for found, more in zip((logits, kinds), engines(preset.head).run(inputs, ["logits", "kinds"]), strict=True):
                found.extend(more)
    whole = [tiles.stitch(maps, working.tiling) if maps else None for maps in (distances, logits, kinds)]
    return fusion.fuse(whole[0], whole[1]), whole[2]
