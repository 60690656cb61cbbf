"""The first look at a frame: from its tiles to a raw map for each check."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from flawscope.arrays import Array
from flawscope.checks import CHECKS, PRESENCE, SURFACE
from flawscope.checks.interface import Check, Features, Run, weights_of
from flawscope.errors import EngineError
from flawscope.inference import graphs
from flawscope.inference.encoder import Encoded, encode, require_numbers
from flawscope.inference.features import Described, describe, matched
from flawscope.inference.preprocess import Preprocessed
from flawscope.inference.zoning import Areas
from flawscope.models.presets import Preset
from flawscope.recipes.zones import Zone
from flawscope.runtimes.engine import Engines
from flawscope.runtimes.resident import Resident
from flawscope.stages import fineprompt, fusion, screening, tiles, verdict, zero_shot, zoom
from flawscope.stages.memory_bank import MemoryBank
from flawscope.stages.registration import LOST, Template

_TILES_HELD = 8  # With more, their features cannot wait in memory until it is known whether the head is needed.
_CONFIDENT, _MAX_BOXES = 0.2, 30
NOTHING = np.zeros((0, 4), np.float32)


@dataclass(frozen=True)
class FittedModel:
    """What an image is judged against: good parts, prompts, or both."""

    memory: MemoryBank | None = None
    close_memory: MemoryBank | None = None  # of magnified regions
    checks: dict[str, Check] = field(default_factory=dict)  # With no memory there are none, and the head answers.
    prompts: Array | None = None  # [positions, 1 + descriptions, width]; position 0 names no place
    caption: Array | None = None  # the detector's token ids
    ignored: Array | None = None  # uint8, white where nothing counts
    template: Template | None = None  # what the zones were drawn on

    @cached_property
    def _resident(self) -> dict[int, Resident]:
        parts = filter(None, (self.memory, self.close_memory, *self.checks.values()))
        return {id(array): Resident(array) for part in parts for array in vars(part).values()}

    def on_device(self, inputs: dict[str, Array]) -> dict[str, Any]:
        """Those that are its own arrays go to the device once, and stay there for as long as it lives."""
        return {name: self._resident.get(id(array), array) for name, array in inputs.items()}


@dataclass(frozen=True)
class EncodedFrame:
    """What the networks make of a frame."""

    described: Described
    boxes: Array  # the detector's
    pose: Array  # of the zones
    tiles: tuple[Encoded, ...]  # if they are few
    logits: Array | None = None  # the head's map, where it has a say in the score
    guesses: Array | None = None  # [rows, columns, descriptions], likewise


@dataclass(frozen=True)
class CoarseMaps:
    maps: dict[str, Array]  # by check, without what the user said does not count
    kinds: dict[str, list[str]]  # These two are as in regions.Names.
    named: Array
    surface: Array  # before that screening
    weights: Array  # of each patch
    expert: Array | None  # where to zoom, if the recipe's expert has a map of its own


@dataclass(frozen=True)
class Scorer:
    fitted: FittedModel
    preset: Preset
    engines: Engines
    few_shot: bool  # whether there is a memory bank, or will be
    zones: Sequence[Zone] = ()
    min_defect_px: float | None = None  # outside the zones

    @property
    def head_scores(self) -> bool:
        """Otherwise the head only guesses the kind of a defect, and parts that pass are spared it."""
        return self.preset.head is not None and (not self.few_shot or bool(self.preset.zero_shot_share))

    def score(self, heat: Array, check: str = SURFACE) -> float:
        return (
            verdict.image_score(heat, CHECKS[check].patches * fusion.MAP_SCALE**2)
            if self.few_shot
            else zero_shot.score(heat)
        )

    def fitted_with(self, **changes: object) -> "Scorer":
        return replace(self, fitted=replace(self.fitted, **changes))  # type: ignore[arg-type]

    def matched(self, frame: Described, bank: MemoryBank) -> Features:
        return matched(frame, self.fitted.on_device(vars(bank)), self.engines)

    def graph_of(self, check: str) -> Run:
        def run(*outputs: str, **inputs: Array) -> list[Array]:
            return [*map(np.asarray, graphs.run(self.engines, check, *outputs, **self.fitted.on_device(inputs)))]

        return run

    def head(self, encoded: Encoded, boxes: Array) -> tuple[Array, Array]:
        """Logits, and how well each description matches each patch."""
        prompts = self.fitted.prompts
        assert self.preset.head and prompts is not None
        text = prompts[1 + fineprompt.position_of(boxes[0]) if len(boxes) and len(prompts) > 1 else 0]
        inputs = {"stages": encoded.stages()[None], "text": text[None]}
        (logits,), (kinds,) = self.engines(self.preset.head).run(inputs, ["logits", "kinds"])
        return logits, kinds

    def areas(self, pose: Array) -> Areas:
        return Areas(self.fitted.ignored, self.zones, pose, self.min_defect_px)


def find_boxes(image: Preprocessed, scorer: Scorer) -> Array:
    """The detector's [n, 4] boxes in fractions of the image, the most confident first. None without a detector."""
    detector, caption = scorer.preset.detector, scorer.fitted.caption
    if detector is None or caption is None:
        return NOTHING
    height, width = image.pixels.shape[:2]
    square = tiles.window_pixels(image.pixels, (0, 0, max(height, width)), detector.side)
    inputs = {"pixels": square[None], "token_ids": caption[None]}
    (boxes,), (confidences,) = scorer.engines(detector).run(inputs, ["boxes", "confidences"])
    best = [i for i in np.argsort(-confidences)[:_MAX_BOXES] if confidences[i] >= _CONFIDENT]
    return np.clip(boxes[best] * np.float32(max(height, width)) / np.array([width, height] * 2, np.float32), 0, 1)


def encode_frame(image: Preprocessed, scorer: Scorer, boxes: Array | None = None) -> EncodedFrame:
    """Without the detector's boxes, it finds them itself."""
    found = find_boxes(image, scorer) if boxes is None else boxes
    asks_head = scorer.head_scores or (scorer.preset.zoom_by_head and scorer.preset.head is not None)
    held, answers = [], []

    def passing() -> Iterator[Encoded]:
        for cut in image.cut(scorer.engines):
            tile = encode(cut, scorer.preset, scorer.engines)
            if asks_head:
                answers.append(scorer.head(tile, found))
            elif image.tiling.count <= _TILES_HELD:
                held.append(tile)
            yield tile

    pose = scorer.fitted.template.pose(image.pixels) if scorer.fitted.template else LOST
    described = describe(image, passing(), scorer.areas(pose).hidden(image.tiling.grid_hw), scorer.engines)
    stitched = (tiles.stitch(maps, image.tiling) for maps in zip(*answers, strict=True))
    return EncodedFrame(described, found, pose, tuple(held), *stitched)


def opinion(image: Preprocessed, frame: EncodedFrame, hot: Array, scorer: Scorer) -> tuple[Array, Array]:
    """The head's logits and guesses, for the tiles where the bool map `hot` holds anything.

    Both are empty without a head, and so are the logits if they are in the score already.
    """
    if frame.guesses is not None:
        return NOTHING, frame.guesses
    if scorer.preset.head is None or scorer.fitted.prompts is None:
        return NOTHING, NOTHING
    tiling, answers = image.tiling, []
    for i, box in enumerate(tiles.boxes(tiling)):
        if (own := zoom.under(hot, box)).any():
            tile = (
                frame.tiles[i] if frame.tiles else encode(image.cut(scorer.engines)[i], scorer.preset, scorer.engines)
            )
            answers.append(scorer.head(tile, frame.boxes))
        else:
            unknown = np.zeros((*tiling.tile_hw, scorer.fitted.prompts.shape[1] - 1), np.float32)
            answers.append((np.full(own.shape, fusion.SURELY_GOOD, np.float32), unknown))
    logits, guesses = (tiles.stitch(maps, tiling) for maps in zip(*answers, strict=True))
    require_numbers(logits)
    return logits, guesses


def coarse_maps(image: Preprocessed, frame: EncodedFrame, scorer: Scorer) -> CoarseMaps:
    fitted, described, features = scorer.fitted, frame.described, None
    raw, kinds, named, weights = {}, {}, np.zeros(0, np.uint8), np.ones(image.tiling.grid_hw, np.float32)
    if fitted.memory:
        features = scorer.matched(described, fitted.memory)
        readings = {name: check.score(features, scorer.graph_of(name)) for name, check in fitted.checks.items()}
        raw = {name: fusion.upsampled(each.heat, image.tiling.grid_hw) for name, each in readings.items()}
        kinds, weights = {name: list(each.kinds) for name, each in readings.items() if each.kinds}, features.weights
        named = next((each.named for each in readings.values() if each.named is not None), named)
    if scorer.head_scores:
        assert frame.logits is not None
        if features and (share := scorer.preset.zero_shot_share):
            raw[SURFACE] = fusion.weighted_sum(frame.logits, features.nearest, share)
        else:
            weights = weights_of(described.barrier, described.counted)
            odd = zero_shot.oddness(np.asarray(described.descriptors), described.sources, weights)
            raw[SURFACE] = zero_shot.of_head(frame.logits) * odd
    if screening.is_fine(image.least_size):
        least_px = image.least_size * image.tiling.patch_px / fusion.MAP_SCALE
        raw[SURFACE] = raw[SURFACE] * screening.speck_gains(image.pixels, least_px, raw[SURFACE].shape)
    require_numbers(*raw.values())
    areas = scorer.areas(frame.pose)

    def screened(check: str, heat: Array) -> Array:
        def least_of(size_px: float | None) -> float:
            least = image.least_on_map(size_px)
            return screening.blurred(least) if CHECKS[check].gross else least

        return areas.screened(heat, least_of, weighed=check != PRESENCE)  # No zone makes a missing part pass.

    expert = _expert_map(image, features, frame.logits, scorer) if scorer.preset.zoom else None
    if expert is not None:
        expert = screened(SURFACE, tiles.resize_map(expert, raw[SURFACE].shape))
    return CoarseMaps({name: screened(name, x) for name, x in raw.items()}, kinds, named, raw[SURFACE], weights, expert)


def _expert_map(image: Preprocessed, features: Features | None, logits: Array | None, scorer: Scorer) -> Array | None:
    preset = scorer.preset
    if preset.expert:
        (found,) = scorer.engines(preset.expert).run({"pixels": image.pixels[None]}, ["map"])[0]
        if not np.isfinite(found).all():
            raise EngineError("The expert's map holds values that are not numbers. Check the expert.")
        return found
    if preset.zoom_by_head and logits is not None:
        return fusion.probability(logits)
    if preset.zoom and preset.zoom.expert == "memory" and features:
        return fusion.upsampled(features.nearest)
    return None
