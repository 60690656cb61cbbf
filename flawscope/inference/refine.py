"""The second look: the expert's regions, magnified and encoded, scored alone or fused on a star graph."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from flawscope.arrays import Array
from flawscope.errors import EngineError
from flawscope.inference.coarse import CoarseMap, Preprocessed, Scorer
from flawscope.inference.encoder import Encoded, encode
from flawscope.models.presets import Preset, Zoom
from flawscope.runtimes.engine import Engines
from flawscope.stages import fusion, screening, tiles, zoom
from flawscope.stages.geometry import Box

_UPSCALING = 4
_WEIGHT = 0.25  # of a lone crop's map. A crop lacks the context that the first look had; a fused map has both.
_FINE_WEIGHT = 0.75  # where flaws matter that only the second look resolves

RefinedMaps = list[tuple[Box, Array]]  # boxes, and a raw map for each


@dataclass(frozen=True)
class Star:
    """The star graph's inputs for one tile. The last three have a first axis of regions."""

    stages: Array
    regions: Array
    anchors: Array
    cover: Array


def expert_objects(look: CoarseMap, preset: Preset) -> bool:
    """Whether an expert with a scale of its own asks for a second look, whatever the first one scored."""
    absolute = preset.zoom is not None and (preset.expert is not None or preset.zoom.expert == "head")
    return absolute and look.expert is not None and bool(look.expert.max() > zoom.THRESHOLD)


def regions_of(look: CoarseMap, preset: Preset) -> list[Box]:
    if preset.zoom is None:
        return []
    if look.expert is not None and expert_objects(look, preset):
        guide = look.expert
    else:
        guide = zoom.relative(look.expert if look.expert is not None and preset.zoom.expert == "memory" else look.heat)
    return zoom.regions(guide, preset.zoom.regions, preset.zoom.sides)


def refined_maps(working: Preprocessed, regions: Sequence[Box], boxes: Array, scorer: Scorer) -> RefinedMaps:
    closer = []
    bank = scorer.fitted.close_memory
    for box, encoded in close_stages(working, regions, scorer.preset, scorer.engines):
        distances = fusion.quietened(*scorer.remembered(encoded, bank)) if bank else None
        logits = None if scorer.head_only_sharpens else next(iter(scorer.head(encoded, boxes)), None)
        seen = fusion.fuse(distances, logits, scorer.preset.zero_shot_share)
        if not np.isfinite(seen).all():
            raise EngineError("The engines gave scores that are not numbers when zooming. Try --precision fp32.")
        closer.append(
            (box, tiles.resize_map(seen, (fusion.MAP_SCALE * (box[3] - box[1]), fusion.MAP_SCALE * (box[2] - box[0]))))
        )
    return closer


def combined(look: CoarseMap, closer: RefinedMaps, gain: float, working: Preprocessed, scorer: Scorer) -> Array:
    """`gain` brings the second look's maps to the scale of the first. What is missing cannot be seen closer."""
    seen = appearance(look)
    weight = 1 if scorer.preset.star else _FINE_WEIGHT if screening.is_fine(working.least_cells) else _WEIGHT
    pasted = zoom.paste(seen, [(box, heat * np.float32(gain)) for box, heat in closer], weight)
    return scorer.screened(look.unscreened + (pasted - seen), working)


def appearance(look: CoarseMap) -> Array:
    return look.unscreened if look.missing is None else np.maximum(look.unscreened - look.missing, 0)


def close_stages(
    working: Preprocessed, regions: Sequence[Box], preset: Preset, engines: Engines
) -> Iterator[tuple[Box, Encoded]]:
    """Boxes and their stages: each region, or with a star graph each tile that holds one."""
    if preset.star is None:
        for box in regions:
            yield box, _encoded(_magnified(working, box, preset, engines), working, preset, engines)
        return
    for tile, held in tiles.sort_into_tiles(regions, working.tiling).items():
        inputs = {name: x[None] for name, x in vars(star_of(working, tile, held, preset, engines)).items()}
        yield tile, Encoded.of_grid(engines(preset.star).run(inputs, ["fused"])[0][0])


def star_of(working: Preprocessed, tile: Box, regions: Sequence[Box], preset: Preset, engines: Engines) -> Star:
    """`regions` lie inside `tile`."""
    pixels, tile_hw = zoom.crop(working.pixels, tile, working.tiling.grid_hw), working.tiling.tile_hw
    nodes, anchors, cover = [], [], np.zeros((len(regions), *tile_hw), np.float32)

    def stages(pixels: Array) -> Array:
        return _encoded(pixels, working, preset, engines).stages()

    for box, covered in zip(regions, cover, strict=True):
        inside = (box[0] - tile[0], box[1] - tile[1], box[2] - tile[0], box[3] - tile[1])
        nodes.append(zoom.node(stages(_magnified(working, box, preset, engines)), inside, tile_hw))
        anchors.append(stages(zoom.anchor(pixels, inside, tile_hw)))
        zoom.crop(covered, inside, tile_hw)[:] = 1
    return Star(stages(pixels), np.stack(nodes), np.stack(anchors), cover)


def _encoded(pixels: Array, working: Preprocessed, preset: Preset, engines: Engines) -> Encoded:
    return next(encode([pixels], preset, engines, working.tiling.patch_px))


def _magnified(working: Preprocessed, box: Box, preset: Preset, engines: Engines) -> Array:
    """The camera's own pixels come first, since diffusion can invent a flaw or erase one."""
    settings, tiling = preset.zoom or Zoom(), working.tiling
    crop = zoom.crop(working.frame if settings.pixels == "real" else working.pixels, box, tiling.grid_hw)
    if settings.pixels == "unmagnified":
        return crop
    side = settings.seen_patches * tiling.patch_px
    if preset.upscaler and max(crop.shape[:2]) < side:
        # Few sizes, each a multiple of 16, which is what the diffusion network's halvings need.
        small = 16 * -(-max(*crop.shape[:2], side // _UPSCALING) // 16)
        inputs = {"pixels": tiles.resize_rgb(crop, (small, small))[None]}
        crop = engines(preset.upscaler).run(inputs, ["magnified"])[0][0]
    return tiles.resize_rgb(crop, (side, side))
