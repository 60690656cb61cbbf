"""The second look: the expert's regions, magnified and encoded, scored alone or fused on a star graph."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from flawscope.arrays import Array
from flawscope.checks import SURFACE
from flawscope.checks.surface import Surface
from flawscope.inference.coarse import CoarseMaps, Scorer
from flawscope.inference.encoder import Encoded, encode, require_numbers
from flawscope.inference.features import Described
from flawscope.inference.preprocess import Preprocessed, Tile
from flawscope.models.presets import Preset, Zoom
from flawscope.runtimes.engine import Engines
from flawscope.stages import fusion, screening, tiles, zero_shot, zoom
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


def expert_objects(look: CoarseMaps, preset: Preset) -> bool:
    """Whether an expert with a scale of its own asks for a second look, whatever the first one scored."""
    absolute = preset.zoom is not None and (preset.expert is not None or preset.zoom.expert == "head")
    return absolute and look.expert is not None and bool(look.expert.max() > zoom.THRESHOLD)


def regions_of(look: CoarseMaps, preset: Preset) -> list[Box]:
    if preset.zoom is None:
        return []
    if look.expert is not None and expert_objects(look, preset):
        guide = look.expert
    else:
        by_memory = look.expert is not None and preset.zoom.expert == "memory"
        guide = zoom.relative(look.expert if look.expert is not None and by_memory else look.maps[SURFACE])
    return zoom.regions(guide, preset.zoom.regions, preset.zoom.sides)


def refined_maps(
    image: Preprocessed, regions: Sequence[Box], boxes: Array, weights: Array, scorer: Scorer
) -> RefinedMaps:
    """`weights` are those of the frame's patches, since a crop does not show what is background."""
    closer = []
    for box, encoded in close_stages(image, regions, scorer.preset, scorer.engines):
        require_numbers(seen := _surface(encoded, boxes, scorer))
        own = fusion.upsampled(zoom.crop(weights, box, weights.shape))
        closer.append((box, tiles.resize_map(seen, own.shape) * (1 if scorer.head_scores else own)))
    return closer


def _surface(encoded: Encoded, boxes: Array, scorer: Scorer) -> Array:
    bank, share = scorer.fitted.close_memory, scorer.preset.zero_shot_share
    if bank is None:
        return zero_shot.of_head(scorer.head(encoded, boxes)[0])
    features = scorer.matched(Described.of_region(encoded, scorer.engines), bank)
    if scorer.head_scores and share:
        return fusion.weighted_sum(scorer.head(encoded, boxes)[0], features.nearest, share)
    surface = scorer.fitted.checks[SURFACE]
    assert isinstance(surface, Surface)
    return fusion.upsampled(surface.answer("distances", features, scorer.graph_of(SURFACE)))


def combined(heat: Array, closer: RefinedMaps, gain: float, image: Preprocessed, scorer: Scorer) -> Array:
    """`gain` brings the refined maps to the scale of `heat`."""
    weight = 1 if scorer.preset.star else _FINE_WEIGHT if screening.is_fine(image.least_size) else _WEIGHT
    return zoom.paste(heat, [(box, seen * np.float32(gain)) for box, seen in closer], weight)


def close_stages(
    image: Preprocessed, regions: Sequence[Box], preset: Preset, engines: Engines
) -> Iterator[tuple[Box, Encoded]]:
    """Boxes and their stages: each region, or with a star graph each tile that holds one."""
    if preset.star is None:
        for box in regions:
            yield box, _encoded(_magnified(image, box, preset, engines), image, preset, engines)
        return
    for tile, held in tiles.sort_into_tiles(regions, image.tiling).items():
        inputs = {name: x[None] for name, x in vars(star_of(image, tile, held, preset, engines)).items()}
        yield tile, Encoded.of_grid(engines(preset.star).run(inputs, ["fused"])[0][0])


def star_of(image: Preprocessed, tile: Box, regions: Sequence[Box], preset: Preset, engines: Engines) -> Star:
    """`regions` lie inside `tile`."""
    pixels, tile_hw = zoom.crop(image.pixels, tile, image.tiling.grid_hw), image.tiling.tile_hw
    nodes, anchors, cover = [], [], np.zeros((len(regions), *tile_hw), np.float32)

    def stages(pixels: Array) -> Array:
        return _encoded(pixels, image, preset, engines).stages()

    for box, covered in zip(regions, cover, strict=True):
        inside = (box[0] - tile[0], box[1] - tile[1], box[2] - tile[0], box[3] - tile[1])
        nodes.append(zoom.node(stages(_magnified(image, box, preset, engines)), inside, tile_hw))
        anchors.append(stages(zoom.anchor(pixels, inside, tile_hw)))
        zoom.crop(covered, inside, tile_hw)[:] = 1
    return Star(stages(pixels), np.stack(nodes), np.stack(anchors), cover)


def _encoded(pixels: Array, image: Preprocessed, preset: Preset, engines: Engines) -> Encoded:
    return encode(Tile.of_patches(pixels, image.tiling.patch_px, engines), preset, engines)


def _magnified(image: Preprocessed, box: Box, preset: Preset, engines: Engines) -> Array:
    """The camera's own pixels come first, since diffusion can invent a flaw or erase one."""
    settings, tiling = preset.zoom or Zoom(), image.tiling
    crop = zoom.crop(image.frame if settings.pixels == "real" else image.pixels, box, tiling.grid_hw)
    if settings.pixels == "unmagnified":
        return crop
    side = settings.seen_patches * tiling.patch_px
    if preset.upscaler and max(crop.shape[:2]) < side:
        # Few sizes, each a multiple of 16, which is what the diffusion network's halvings need.
        small = 16 * -(-max(*crop.shape[:2], side // _UPSCALING) // 16)
        inputs = {"pixels": tiles.resize_rgb(crop, (small, small))[None]}
        crop = engines(preset.upscaler).run(inputs, ["magnified"])[0][0]
    return tiles.resize_rgb(crop, (side, side))
