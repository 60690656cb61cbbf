"""From good images to what is known of them: how they vary, banks of their patches, and their layout."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from flawscope import zooming
from flawscope.arrays import Array
from flawscope.encoding import encode
from flawscope.progress import track
from flawscope.runtimes.engine import Engines
from flawscope.scoring import Judge, Knowledge, Working
from flawscope.stages import copies, layout, memory, screening, tiles, views, zoom
from flawscope.stages.exposure import Exposure
from flawscope.stages.views import Variation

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

    def bank(self, kept: Array) -> memory.Memory:
        """`kept` is a bool for each descriptor."""
        return memory.remember(self.descriptors[kept], self.basis, self.cells[kept])

    def without(self, left_out: Array) -> memory.Memory:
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

    def taught(self, knowledge: Knowledge, left_out: Array) -> Knowledge:
        """`left_out` is a bool for each image, and takes all its views with it."""
        grids, nudged = ([x for i, x in some.items() if not left_out[i]] for some in (self.laid_out, self.nudged))
        return replace(
            knowledge,
            memory=self.whole.without(left_out),
            close_memory=self.close.without(left_out) if self.close else None,
            layout=layout.learn(grids, nudged) if len(grids) > 1 else None,
        )


def study(images: Sequence[Working], judge: Judge, lessons: int = 0, guide: Engines | None = None) -> GoodParts:
    """The last `lessons` images were taught, and get every view however many images there are.

    With a `guide`, its engines choose the views and which patches are averaged. The patches are still the judge's.
    """
    judges = [judge, replace(judge, engines=guide)] if guide else [judge]
    glances = [
        (copies.thumbnail(x.pixels), sum(cv2.mean(x.pixels)) / 3, Exposure.of(x.pixels), x.tiling.count) for x in images
    ]
    thumbnails, brightnesses, exposures, tile_counts = zip(*glances, strict=True)
    parts = np.array(copies.group_copies(thumbnails))
    distinct = np.unique(parts, return_index=True)[1].tolist()
    variation = _variation(images, distinct, Variation(light=views.light_range(brightnesses)), judges[-1])
    preset, tiles_each = judge.preset, round(float(np.mean(tile_counts)))
    size = preset.bank_size * min(tiles_each, _MOST_TILES)

    enrolled = max(1, len(images) - lessons)
    wanted = views.share_out(enrolled, _TILES_PER_VIEW * preset.views // tiles_each, preset.views)
    wanted += itertools.product(range(enrolled, len(images)), range(preset.views))
    whole = _candidates(
        wanted, lambda i, view, by: _counted(described(images[i], view, variation, by, i), by), size, judges
    )
    close = None
    if preset.zoom:
        forced = preset.zoom.forced * min(tiles_each, _MOST_TILES)
        wanted = views.share_out(len(images), preset.views * 2, preset.views)
        count = -(-forced // len(wanted))
        close = _candidates(
            wanted, lambda i, view, by: _closely(images[i], i, view, variation, count, by), preset.bank_size, judges
        )
    laid_out: dict[int, Array] = {}
    if not variation.rotates and len(distinct) >= layout.LEAST_PARTS:
        chosen = sorted({*distinct[:: -(-len(distinct) // _LAID_OUT)], *range(enrolled, len(images))})
        laid_out = _laid_out(images, chosen, whole.basis, judge)
    nudged = {
        i: layout.pooled(described(images[i], _SHIFTED, Variation(), judge, turn) @ whole.basis, grid.shape[:2])
        for turn, (i, grid) in zip(_NUDGES, laid_out.items(), strict=False)
    }
    return GoodParts(parts, exposures, variation, whole, close, laid_out, nudged)


def described(image: Working, view: int, variation: Variation, judge: Judge, number: int = 0) -> Array:
    """[rows, columns, width] descriptors of a view."""
    cut = tiles.cut(views.view(image.pixels, view, variation, number), image.tiling)
    encoded = encode(cut, judge.preset, judge.engines, image.tiling.patch_px)
    grids = [tile.descriptors()[tile.sources] for tile in encoded]
    return tiles.stitch(grids, image.tiling)


def _counted(grid: Array, judge: Judge) -> Array:
    """[n, width]. What lies in an ignored place must not vouch for the same thing elsewhere."""
    ignored = judge.knowledge.ignored
    hidden = np.zeros(grid.shape[:2], bool) if ignored is None else screening.ignored_on(ignored, grid.shape)
    return grid[~hidden] if not hidden.all() else grid.reshape(-1, grid.shape[-1])


def _closely(image: Working, number: int, view: int, variation: Variation, count: int, judge: Judge) -> Array:
    preset, rng = judge.preset, np.random.default_rng([number, view])
    assert preset.zoom
    seen = replace(image, frame=views.view(image.frame, view, variation, number))
    regions = zoom.forced_regions(image.tiling.grid_hw, preset.zoom.sides, count, rng)
    if judge.knowledge.ignored is not None:
        mask = views.view(tiles.resize_map(judge.knowledge.ignored, image.frame.shape), view, variation, number)
        hidden = screening.ignored_on(mask, image.tiling.grid_hw)
        regions = [box for box in regions if not zoom.crop(hidden, box, hidden.shape).any()] or regions
    # A star graph has met this many regions at a time, in training and in use.
    step = preset.zoom.regions
    groups = (regions[start : start + step] for start in range(0, len(regions), step))
    closer = (pair for group in groups for pair in zooming.close_stages(seen, group, preset, judge.engines))
    return np.concatenate([encoded.descriptors() for _, encoded in closer])


def _candidates(
    wanted: Sequence[tuple[int, int]], describe: Callable[[int, int, Judge], Array], size: int, judges: Sequence[Judge]
) -> Candidates:
    quota, found = max(1, _CANDIDATES // len(wanted)), []
    for judge in judges:
        rng = np.random.default_rng(0)
        drawn = [
            rng.permutation(describe(*pair, judge))[:quota].copy() for pair in track(wanted, "Learning good parts")
        ]
        found.append(np.concatenate(drawn))
    owners, basis = np.repeat([i for i, _ in wanted], [len(some) for some in drawn]), memory.principal_axes(found[-1])
    return Candidates(found[0], owners, basis, memory.cells_of(found[-1] @ basis, size))


def _laid_out(images: Sequence[Working], chosen: Sequence[int], basis: Array, judge: Judge) -> dict[int, Array]:
    """Nothing, unless the part sits still."""
    grids: dict[int, Array] = {}
    for i in chosen:
        size_hw = next(iter(grids.values())).shape[:2] if grids else None
        grids[i] = layout.pooled(described(images[i], 0, Variation(), judge) @ basis, size_hw)
        if len(grids) == min(4, len(chosen)) and not layout.sits_still(list(grids.values())):
            return {}
    return grids


def _variation(images: Sequence[Working], distinct: Sequence[int], plain: Variation, judge: Judge) -> Variation:
    """Turned or mirrored views are used if they explain a part from the other parts better than tilted ones do."""
    if len(distinct) == 1:
        return replace(plain, rotates=True)  # Nothing shows how parts arrive, and the next one may well be turned.
    chosen = [_probed(images[i], judge) for i in distinct[: max(2, _PROBE_TILES // images[0].tiling.count)]]
    upright = [_counted(described(image, 0, plain, judge), judge) for image in chosen]
    basis = memory.principal_axes(np.concatenate(upright))

    def others(image: Working, variation: Variation) -> Iterator[Array]:
        return (_counted(described(image, n, variation, judge), judge) for n in range(1, _PROBE_VIEWS))

    def unexplained(variation: Variation) -> float:
        seen = [np.concatenate([own, *others(image, variation)]) for image, own in zip(chosen, upright, strict=True)]
        total = 0.0
        for i, own in enumerate(upright):
            rest = np.concatenate(seen[:i] + seen[i + 1 :])
            gaps = memory.search(own, memory.remember(rest, basis, np.arange(len(rest)))).distances
            total += float(np.sort(gaps)[-len(gaps) // 20 :].mean())
        return total

    cost = functools.cache(unexplained)
    best = min(plain, replace(plain, rotates=True), key=cost)
    return min(best, replace(best, flips=True), key=cost)


def _probed(image: Working, judge: Judge) -> Working:
    """How a part lies shows at the usual resolution, however fine the defects that are sought."""
    if not judge.preset.min_defect_px:
        return image
    return replace(image, tiling=tiles.plan(image.frame.shape[:2], judge.preset.side_patches, image.tiling.patch_px))
