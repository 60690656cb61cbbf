"""From good images to what is known of them: how they vary, banks of their patches, and their layout."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from flawscope.arrays import Array
from flawscope.inference import refine
from flawscope.inference.coarse import FittedModel, Preprocessed, Scorer
from flawscope.inference.encoder import encode
from flawscope.progress import track
from flawscope.runtimes.engine import Engines
from flawscope.stages import augmentations, copies, layout, memory_bank, screening, tiles, zoom
from flawscope.stages.augmentations import Variation
from flawscope.stages.exposure import Exposure

_TILES_PER_VIEW = 16  # Views are added until there are about this many tiles for each kind of view.
_CANDIDATES = 49152  # patches that a bank is chosen from
_MOST_TILES = 3  # A frame of several tiles gets a larger bank and more forced regions, up to this many times.
_PROBE_TILES, _PROBE_VIEWS = 4, 4
_SHIFTED, _NUDGES = 3, (5, 12, 6)  # A view that is only shifted, and image numbers that shift it by about half a patch.
_LAID_OUT = 16  # distinct parts that the layout is learned from


@dataclass(frozen=True)
class Candidates:
    """Descriptors from views of every good image, before they are reduced to a bank."""

    descriptors: Array
    owners: Array  # the image that each is from
    basis: Array
    cells: Array  # the entry of the bank that each goes into

    def bank(self, kept: Array) -> memory_bank.MemoryBank:
        """`kept` is a bool for each descriptor."""
        return memory_bank.build(self.descriptors[kept], self.basis, self.cells[kept])

    def without(self, left_out: Array) -> memory_bank.MemoryBank:
        """`left_out` is a bool for each image."""
        return self.bank(~left_out[self.owners])


@dataclass(frozen=True)
class GoodParts:
    parts: Array  # for each image; near-copies share a number
    exposures: tuple[Exposure, ...]
    variation: Variation
    whole: Candidates
    close: Candidates | None
    laid_out: dict[int, Array]  # grids by image, of a part that sits still
    nudged: dict[int, Array]  # likewise, of a shifted view

    def taught(self, fitted: FittedModel, left_out: Array) -> FittedModel:
        """`left_out` is a bool for each image, and takes all its views with it."""
        grids, nudged = ([x for i, x in some.items() if not left_out[i]] for some in (self.laid_out, self.nudged))
        return replace(
            fitted,
            memory=self.whole.without(left_out),
            close_memory=self.close.without(left_out) if self.close else None,
            layout=layout.learn(grids, nudged) if len(grids) > 1 else None,
        )


def study(images: Sequence[Preprocessed], scorer: Scorer, lessons: int = 0, guide: Engines | None = None) -> GoodParts:
    """The last `lessons` images were taught, and get every view however many images there are.

    With a `guide`, its engines choose the views and which patches are averaged. The patches are still the scorer's.
    """
    scorers = [scorer, replace(scorer, engines=guide)] if guide else [scorer]
    glances = [
        (copies.thumbnail(x.pixels), sum(cv2.mean(x.pixels)) / 3, Exposure.of(x.pixels), x.tiling.count) for x in images
    ]
    thumbnails, brightnesses, exposures, tile_counts = zip(*glances, strict=True)
    parts = np.array(copies.group_copies(thumbnails))
    distinct = np.unique(parts, return_index=True)[1].tolist()
    variation = _variation(images, distinct, Variation(light=augmentations.light_range(brightnesses)), scorers[-1])
    preset, tiles_each = scorer.preset, round(float(np.mean(tile_counts)))
    size = preset.bank_size * min(tiles_each, _MOST_TILES)

    enrolled = max(1, len(images) - lessons)
    wanted = augmentations.share_out(enrolled, _TILES_PER_VIEW * preset.views // tiles_each, preset.views)
    wanted += itertools.product(range(enrolled, len(images)), range(preset.views))
    whole = _candidates(
        wanted, lambda i, view, by: _counted(described(images[i], view, variation, by, i), by), size, scorers
    )
    close = None
    if preset.zoom:
        forced = preset.zoom.forced * min(tiles_each, _MOST_TILES)
        wanted = augmentations.share_out(len(images), preset.views * 2, preset.views)
        count = -(-forced // len(wanted))
        close = _candidates(
            wanted, lambda i, view, by: _closely(images[i], i, view, variation, count, by), preset.bank_size, scorers
        )
    laid_out: dict[int, Array] = {}
    if not variation.rotates and len(distinct) >= layout.LEAST_PARTS:
        chosen = sorted({*distinct[:: -(-len(distinct) // _LAID_OUT)], *range(enrolled, len(images))})
        laid_out = _laid_out(images, chosen, whole.basis, scorer)
    nudged = {
        i: layout.pooled(described(images[i], _SHIFTED, Variation(), scorer, turn) @ whole.basis, grid.shape[:2])
        for turn, (i, grid) in zip(_NUDGES, laid_out.items(), strict=False)
    }
    return GoodParts(parts, exposures, variation, whole, close, laid_out, nudged)


def described(image: Preprocessed, view: int, variation: Variation, scorer: Scorer, number: int = 0) -> Array:
    """[rows, columns, width] descriptors of a view."""
    cut = tiles.cut(augmentations.view(image.pixels, view, variation, number), image.tiling)
    encoded = encode(cut, scorer.preset, scorer.engines, image.tiling.patch_px)
    grids = [tile.descriptors()[tile.sources] for tile in encoded]
    return tiles.stitch(grids, image.tiling)


def _counted(grid: Array, scorer: Scorer) -> Array:
    """[n, width]. What lies in an ignored place must not vouch for the same thing elsewhere."""
    ignored = scorer.fitted.ignored
    hidden = np.zeros(grid.shape[:2], bool) if ignored is None else screening.ignored_on(ignored, grid.shape)
    return grid[~hidden] if not hidden.all() else grid.reshape(-1, grid.shape[-1])


def _closely(image: Preprocessed, number: int, view: int, variation: Variation, count: int, scorer: Scorer) -> Array:
    preset, rng = scorer.preset, np.random.default_rng([number, view])
    assert preset.zoom
    seen = replace(image, frame=augmentations.view(image.frame, view, variation, number))
    regions = zoom.forced_regions(image.tiling.grid_hw, preset.zoom.sides, count, rng)
    if scorer.fitted.ignored is not None:
        mask = augmentations.view(tiles.resize_map(scorer.fitted.ignored, image.frame.shape), view, variation, number)
        hidden = screening.ignored_on(mask, image.tiling.grid_hw)
        regions = [box for box in regions if not zoom.crop(hidden, box, hidden.shape).any()] or regions
    # A star graph has met this many regions at a time, in training and in use.
    step = preset.zoom.regions
    groups = (regions[start : start + step] for start in range(0, len(regions), step))
    closer = (pair for group in groups for pair in refine.close_stages(seen, group, preset, scorer.engines))
    return np.concatenate([encoded.descriptors() for _, encoded in closer])


def _candidates(
    wanted: Sequence[tuple[int, int]],
    describe: Callable[[int, int, Scorer], Array],
    size: int,
    scorers: Sequence[Scorer],
) -> Candidates:
    quota, found = max(1, _CANDIDATES // len(wanted)), []
    for scorer in scorers:
        rng = np.random.default_rng(0)
        drawn = [
            rng.permutation(describe(*pair, scorer))[:quota].copy() for pair in track(wanted, "Learning good parts")
        ]
        found.append(np.concatenate(drawn))
    owners, basis = (
        np.repeat([i for i, _ in wanted], [len(some) for some in drawn]),
        memory_bank.principal_axes(found[-1]),
    )
    return Candidates(found[0], owners, basis, memory_bank.cells_of(found[-1] @ basis, size))


def _laid_out(images: Sequence[Preprocessed], chosen: Sequence[int], basis: Array, scorer: Scorer) -> dict[int, Array]:
    """Nothing, unless the part sits still."""
    grids: dict[int, Array] = {}
    for i in chosen:
        size_hw = next(iter(grids.values())).shape[:2] if grids else None
        grids[i] = layout.pooled(described(images[i], 0, Variation(), scorer) @ basis, size_hw)
        if len(grids) == min(4, len(chosen)) and not layout.is_fixtured(list(grids.values())):
            return {}
    return grids


def _variation(images: Sequence[Preprocessed], distinct: Sequence[int], plain: Variation, scorer: Scorer) -> Variation:
    """Turned or mirrored views are used if they explain a part from the other parts better than tilted ones do."""
    if len(distinct) == 1:
        return replace(plain, rotates=True)  # Nothing shows how parts arrive, and the next one may well be turned.
    chosen = [_probed(images[i], scorer) for i in distinct[: max(2, _PROBE_TILES // images[0].tiling.count)]]
    upright = [_counted(described(image, 0, plain, scorer), scorer) for image in chosen]
    basis = memory_bank.principal_axes(np.concatenate(upright))

    def others(image: Preprocessed, variation: Variation) -> Iterator[Array]:
        return (_counted(described(image, n, variation, scorer), scorer) for n in range(1, _PROBE_VIEWS))

    def unexplained(variation: Variation) -> float:
        seen = [np.concatenate([own, *others(image, variation)]) for image, own in zip(chosen, upright, strict=True)]
        total = 0.0
        for i, own in enumerate(upright):
            rest = np.concatenate(seen[:i] + seen[i + 1 :])
            gaps = memory_bank.search(own, memory_bank.build(rest, basis, np.arange(len(rest)))).distances
            total += float(np.sort(gaps)[-len(gaps) // 20 :].mean())
        return total

    cost = functools.cache(unexplained)
    best = min(plain, replace(plain, rotates=True), key=cost)
    return min(best, replace(best, flips=True), key=cost)


def _probed(image: Preprocessed, scorer: Scorer) -> Preprocessed:
    """How a part lies shows at the usual resolution, however fine the defects that are sought."""
    if not scorer.preset.min_defect_px:
        return image
    return replace(image, tiling=tiles.plan(image.frame.shape[:2], scorer.preset.side_patches, image.tiling.patch_px))
