"""The first look at an image, from its tiles to a raw map. Live images and left-out good ones both come this way."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from flawscope.arrays import Array
from flawscope.errors import EngineError
from flawscope.inference.encoder import Encoded, encode
from flawscope.models.presets import Preset
from flawscope.runtimes.engine import Engines
from flawscope.stages import fineprompt, fusion, layout, memory_bank, merging, screening, taught, tiles, verdict
from flawscope.stages.frames import Camera
from flawscope.stages.layout import Layout
from flawscope.stages.memory_bank import MemoryBank

_TILES_HELD = 8  # With more, features cannot wait in memory until it is known whether the head is needed.
_CONFIDENT, _MAX_BOXES = 0.2, 30


@dataclass(frozen=True)
class Preprocessed:
    """An 8-bit frame, and how it is encoded."""

    frame: Array
    tiling: tiles.Tiling
    least_cells: float = 0  # the least defect size, on the map

    @classmethod
    def of(cls, frame: Array, camera: Camera, preset: Preset, patch_px: int) -> "Preprocessed":
        size = camera.typical_hw if camera.fixed_size else tiles.nearest_usual_size(frame.shape[:2], camera.typical_hw)
        tiling = tiles.plan(size, preset.side_patches, patch_px, preset.min_defect_px)
        return cls(frame, tiling, (preset.min_defect_px or 0) * fusion.MAP_SCALE * tiling.grid_hw[1] / size[1])

    @cached_property
    def pixels(self) -> Array:
        return tiles.working_image(self.frame, self.tiling)


@dataclass(frozen=True)
class FittedModel:
    """What an image is judged against: good parts, prompts, or both."""

    memory: MemoryBank | None = None
    close_memory: MemoryBank | None = None  # of magnified regions
    layout: Layout | None = None
    filters: Array | None = None  # [width, lessons], for the defects that were taught
    prompts: Array | None = None  # [positions, 1 + descriptions, width]; position 0 names no place
    caption: Array | None = None  # the detector's token ids
    ignored: Array | None = None  # uint8, white where nothing counts


@dataclass(frozen=True)
class CoarseMap:
    """Maps with several cells to a patch."""

    heat: Array
    unscreened: Array  # with all that the user said does not count
    missing: Array | None  # the share of `heat` that comes from the layout and from lessons
    expert: Array | None = None  # where to zoom, if the recipe's expert has a map of its own
    kinds: Array | None = None  # how well each description matches each patch
    score: float = 0  # what the gate is applied to


@dataclass(frozen=True)
class Scorer:
    """Scores encoded pixels: the same for a tile and for a magnified region."""

    fitted: FittedModel
    preset: Preset
    engines: Engines

    @property
    def head_only_sharpens(self) -> bool:
        """Whether the memory decides alone, so that clean parts and magnified regions can be spared the head."""
        preset = self.preset
        needed = preset.zero_shot_share or preset.zoom_by_head or preset.expert or preset.star
        return bool(self.fitted.memory and preset.head and not needed)

    def remembered(self, encoded: Encoded, bank: MemoryBank, filters: Array | None = None) -> tuple[Array, ...]:
        """Grids of distances, of projected descriptors, and with filters, of likeness to the taught defects."""
        queries, sources = encoded.descriptors(), encoded.sources
        match = memory_bank.search(queries, bank)
        likeness = [] if filters is None else [taught.heat(queries - match.nearest, filters)[sources]]
        return merging.discounted(match.distances, sources), match.projected[sources], *likeness

    def head(self, encoded: Encoded, boxes: Array) -> tuple[Array, ...]:
        """Logits and kinds, or nothing without a head."""
        prompts = self.fitted.prompts
        if self.preset.head is None or prompts is None:
            return ()
        text = prompts[1 + fineprompt.position_of(boxes[0]) if len(boxes) and len(prompts) > 1 else 0]
        inputs = {"stages": encoded.stages()[None], "text": text[None]}
        return tuple(x[0] for x in self.engines(self.preset.head).run(inputs, ["logits", "kinds"]))

    def screened(self, heat: Array, working: Preprocessed) -> Array:
        if self.fitted.ignored is not None:
            counted = ~screening.ignored_on(self.fitted.ignored, heat.shape)
            return screening.for_least_size(heat * counted, working.least_cells) * counted
        return screening.for_least_size(heat, working.least_cells)


def find_boxes(working: Preprocessed, scorer: Scorer) -> Array:
    """The detector's [n, 4] boxes in fractions of the image, the most confident first. None without a detector."""
    detector, caption = scorer.preset.detector, scorer.fitted.caption
    if detector is None or caption is None:
        return np.zeros((0, 4), np.float32)
    height, width = working.pixels.shape[:2]
    square = tiles.window_pixels(working.pixels, (0, 0, max(height, width)), detector.side)
    inputs = {"pixels": square[None], "token_ids": caption[None]}
    (boxes,), (confidences,) = scorer.engines(detector).run(inputs, ["boxes", "confidences"])
    best = [i for i in np.argsort(-confidences)[:_MAX_BOXES] if confidences[i] >= _CONFIDENT]
    return np.clip(boxes[best] * np.float32(max(height, width)) / np.array([width, height] * 2, np.float32), 0, 1)


def coarse_map(working: Preprocessed, boxes: Array, scorer: Scorer, gate: float = 0) -> CoarseMap:
    """`gate` is a raw score. Below it, the map may lack the head's share."""
    fitted, preset, tiling = scorer.fitted, scorer.preset, working.tiling
    waiting, searched, told = [], [], []
    for tile in encode(tiles.cut(working.pixels, tiling), preset, scorer.engines, tiling.patch_px):
        if fitted.memory:
            searched.append(scorer.remembered(tile, fitted.memory, fitted.filters))
        if scorer.head_only_sharpens and tiling.count <= _TILES_HELD:
            waiting.append(tile)
        else:
            told.append(scorer.head(tile, boxes))
    distances = missing = None
    likeness: list[Array] = []
    if searched:
        distances, projected, *likeness = (tiles.stitch(maps, tiling) for maps in zip(*searched, strict=True))
        distances = fusion.quietened(distances, projected)
        if fitted.layout:
            cells_hw = tuple(fusion.MAP_SCALE * side for side in tiling.grid_hw)
            missing = fusion.in_cells(layout.missing(projected, fitted.layout), cells_hw)

    def look(told: list[tuple[Array, ...]]) -> CoarseMap:
        logits, kinds = [tiles.stitch(maps, tiling) for maps in zip(*told, strict=True)] or (None, None)
        seen = fusion.fuse(distances, logits, preset.zero_shot_share)
        raw = seen if missing is None else seen + missing
        if likeness:
            raw = np.maximum(raw, fusion.in_cells(likeness[0]))
        if not np.isfinite(raw).all():
            raise EngineError("The engines gave scores that are not numbers. Try --precision fp32.")
        heat, expert = scorer.screened(raw, working), _expert_map(working, distances, logits, scorer)
        if expert is not None:
            expert = scorer.screened(tiles.resize_map(expert, heat.shape), working)
        return CoarseMap(heat, raw, None if raw is seen else raw - seen, expert, kinds, verdict.image_score(heat))

    found = look(told)
    if waiting and found.score >= gate:
        return replace(look([scorer.head(tile, boxes) for tile in waiting]), score=found.score)
    return found


def _expert_map(working: Preprocessed, distances: Array | None, logits: Array | None, scorer: Scorer) -> Array | None:
    preset = scorer.preset
    if preset.expert:
        (found,) = scorer.engines(preset.expert).run({"pixels": working.pixels[None]}, ["map"])[0]
        if not np.isfinite(found).all():
            raise EngineError("The expert's map holds values that are not numbers. Check the expert.")
        return found
    if preset.zoom_by_head and logits is not None:
        return fusion.probability(logits)
    if preset.zoom and preset.zoom.expert == "memory" and distances is not None:
        return fusion.in_cells(distances)
    return None
