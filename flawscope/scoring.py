"""The first look at an image, from its tiles to a raw map. Live images and left-out good ones both come this way."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flawscope.arrays import Array
from flawscope.errors import EngineError
from flawscope.presets import Preset
from flawscope.runtimes.engine import Engines
from flawscope.stages import fineprompt, fusion, layout, memory, screening, tiles
from flawscope.stages.frames import Camera
from flawscope.stages.layout import Layout
from flawscope.stages.memory import Memory

_BATCH = 4  # tiles in one call, which bounds the memory that a large image needs
_CONFIDENT, _MAX_BOXES = 0.2, 30


@dataclass(frozen=True)
class Working:
    """An 8-bit frame, and how it is encoded."""

    frame: Array
    tiling: tiles.Tiling
    least_cells: float = 0  # the least defect size, on the map

    @classmethod
    def of(cls, frame: Array, camera: Camera, preset: Preset, patch_px: int) -> "Working":
        size = camera.typical_hw if camera.fixed_size else tiles.nearest_usual_size(frame.shape[:2], camera.typical_hw)
        tiling = tiles.plan(size, preset.side_patches, patch_px, preset.min_defect_px)
        return cls(frame, tiling, (preset.min_defect_px or 0) * fusion.CELLS * tiling.grid_hw[1] / size[1])

    @cached_property
    def pixels(self) -> Array:
        return tiles.working_image(self.frame, self.tiling)


@dataclass(frozen=True)
class Knowledge:
    """What an image is judged against: good parts, prompts, or both."""

    memory: Memory | None = None
    close_memory: Memory | None = None  # of magnified regions
    layout: Layout | None = None
    prompts: Array | None = None  # [positions, 1 + descriptions, width]; position 0 names no place
    caption: Array | None = None  # the detector's token ids
    ignored: Array | None = None  # uint8, white where nothing counts


@dataclass(frozen=True)
class Look:
    """Maps with several cells to a patch."""

    heat: Array
    unscreened: Array  # with all that the user said does not count
    missing: Array | None  # the share of `heat` that comes from the layout
    expert: Array | None  # where to zoom, if the recipe's expert has a map of its own
    kinds: Array | None  # how well each description matches each patch


@dataclass(frozen=True)
class Judge:
    """Scores encoded pixels: the same for a tile and for a magnified region."""

    knowledge: Knowledge
    preset: Preset
    engines: Engines

    def head(self, stages: Array, boxes: Array) -> list[Array]:
        """Logits and kinds, or nothing without a head."""
        prompts = self.knowledge.prompts
        if self.preset.head is None or prompts is None:
            return []
        text = prompts[1 + fineprompt.position_of(boxes[0]) if len(boxes) and len(prompts) > 1 else 0]
        inputs = {"stages": stages, "text": np.repeat(text[None], len(stages), axis=0)}
        return self.engines(self.preset.head).run(inputs, ["logits", "kinds"])

    def screened(self, heat: Array, working: Working) -> Array:
        if self.knowledge.ignored is not None:
            counted = ~screening.ignored_on(self.knowledge.ignored, heat.shape)
            return screening.for_least_size(heat * counted, working.least_cells) * counted
        return screening.for_least_size(heat, working.least_cells)


def encode(images: list[Array], preset: Preset, engines: Engines) -> Iterator[Array]:
    """The encoder's stages for images of one size, a few at a time."""
    for start in range(0, len(images), _BATCH):
        yield engines(preset.encoder).run({"pixels": np.stack(images[start : start + _BATCH])}, ["stages"])[0]


def find_boxes(working: Working, judge: Judge) -> Array:
    """The detector's [n, 4] boxes in fractions of the image, the most confident first. None without a detector."""
    detector, caption = judge.preset.detector, judge.knowledge.caption
    if detector is None or caption is None:
        return np.zeros((0, 4), np.float32)
    height, width = working.pixels.shape[:2]
    square = tiles.window_pixels(working.pixels, (0, 0, max(height, width)), detector.side)
    inputs = {"pixels": square[None], "token_ids": caption[None]}
    (boxes,), (confidences,) = judge.engines(detector).run(inputs, ["boxes", "confidences"])
    best = [i for i in np.argsort(-confidences)[:_MAX_BOXES] if confidences[i] >= _CONFIDENT]
    return np.clip(boxes[best] * np.float32(max(height, width)) / np.array([width, height] * 2, np.float32), 0, 1)


def first_look(working: Working, boxes: Array, judge: Judge) -> Look:
    knowledge, preset, tiling = judge.knowledge, judge.preset, working.tiling
    searched: list[tuple[Array, Array]] = []
    told: list[tuple[Array, ...]] = []
    for stages in encode(tiles.cut(working.pixels, tiling), preset, judge.engines):
        if knowledge.memory:
            searched += [memory.search(memory.descriptors(tile), knowledge.memory) for tile in stages]
        told += zip(*judge.head(stages, boxes), strict=True)
    distances, projected = _whole(searched, tiling)
    logits, kinds = _whole(told, tiling)
    if distances is not None and projected is not None:
        distances = fusion.quietened(distances, projected)
    heat = fusion.fuse(distances, logits, preset.zero_shot_share)
    missing = None
    if knowledge.layout and projected is not None:
        missing = fusion.in_cells(layout.missing(projected, knowledge.layout), heat.shape)
        heat += missing
    if not np.isfinite(heat).all():
        raise EngineError("The engines gave scores that are not numbers. Try --precision fp32.")
    expert = _expert_map(working, distances, logits, judge)
    if expert is not None:
        expert = judge.screened(tiles.resize_map(expert, heat.shape), working)
    return Look(judge.screened(heat, working), heat, missing, expert, kinds)


def _whole(pairs: Iterable[tuple[Array, ...]], tiling: tiles.Tiling) -> tuple[Array | None, Array | None]:
    first, second = [tiles.stitch(maps, tiling) for maps in zip(*pairs, strict=True)] or (None, None)
    return first, second


def _expert_map(working: Working, distances: Array | None, logits: Array | None, judge: Judge) -> Array | None:
    preset = judge.preset
    if preset.expert:
        (found,) = judge.engines(preset.expert).run({"pixels": working.pixels[None]}, ["map"])[0]
        if not np.isfinite(found).all():
            raise EngineError("The expert's map holds values that are not numbers. Check the expert.")
        return found
    if preset.zoom and preset.zoom.expert == "head" and logits is not None:
        return fusion.probability(logits)
    return (
        fusion.in_cells(distances) if preset.zoom and preset.zoom.expert == "memory" and distances is not None else None
    )
