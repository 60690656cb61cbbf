"""From good images, in several views, to the clusters that memory banks are built of."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from flawscope.arrays import Array
from flawscope.calibration.references import Images
from flawscope.inference import refine
from flawscope.inference.coarse import NOTHING, encode_frame
from flawscope.progress import track
from flawscope.stages import augmentations, memory_bank, screening, zoom
from flawscope.stages.augmentations import Variation

_TILES = 128  # Views are added until there are about this many.
_VIEWS_OF_MANY, _MOST_VIEWS = 3, 600  # of each of many images, as long as they come to no more than this
_CLOSE_VIEWS = 16  # that regions are magnified from
_CANDIDATES = 98304  # patches that a bank is made from
_MOST_TILES = 3  # A frame of several tiles gets a larger bank and more forced regions, up to this many times.
_SEEN = 8192


@dataclass(frozen=True)
class Clusters:
    """Which patches go into which entry of the bank."""

    views: Array  # for each chosen patch: the number of its view, in the order in which they are made
    tokens: Array
    entries: Array
    basis: Array


@dataclass(frozen=True)
class Candidates:
    values: Array  # float16 [n, width + 3]: descriptor, then colour
    owners: Array  # the image that each is from
    clusters: Clusters

    def bank(self, left_out: Array) -> memory_bank.MemoryBank:
        """`left_out` is a bool for each image, and takes all its views with it."""
        gone = left_out[self.owners]
        sums = self._sums(~gone) if gone.mean() > 0.5 else self._totals - self._sums(gone)
        return memory_bank.build(
            sums, np.bincount(self.clusters.entries[~gone], minlength=len(sums)), self.clusters.basis
        )

    @cached_property
    def _totals(self) -> Array:
        return self._sums(np.ones(len(self.owners), bool))

    def _sums(self, chosen: Array) -> Array:
        from scipy import sparse

        entries, sums = (
            self.clusters.entries,
            np.zeros((self.clusters.entries.max() + 1, self.values.shape[1]), np.float32),
        )
        for some in np.array_split(np.flatnonzero(chosen), 1 + chosen.sum() // 16384):
            ones = (np.ones(len(some), np.float32), (entries[some], np.arange(len(some))))
            sums += sparse.csr_array(ones, (len(sums), len(some))) @ self.values[some].astype(np.float32)
        return sums


@dataclass(frozen=True)
class Banks:
    whole: Candidates
    close: Candidates | None  # of magnified regions

    def without(self, left_out: Array) -> dict[str, memory_bank.MemoryBank | None]:
        """As fields of a fitted model."""
        return {"memory": self.whole.bank(left_out), "close_memory": self.close.bank(left_out) if self.close else None}


def banks(images: Images, enrolled: int, good: int, variation: Variation, known: dict[str, Clusters]) -> Banks:
    """The good images past the first `enrolled` are lessons. They get entries of their own, and so move no other.

    Clusters that are `known`, by the name of their field, are not formed anew.
    """
    preset = images.scorer.preset
    tiles_each = round(float(np.mean([images[i].tiling.count for i in range(enrolled)])))

    def shared_out(budget: int, least: int = 0) -> list[list[tuple[int, int]]]:
        groups = ((start, count) for start, count in ((0, enrolled), (enrolled, good - enrolled)) if count)
        return [
            [
                (start + i, view)
                for i, view in augmentations.share_out(
                    n, max(budget, min(least * n, _MOST_VIEWS // tiles_each)), preset.views
                )
            ]
            for start, n in groups
        ]

    def whole(index: int, view: int) -> Array:
        frame = (
            encode_frame(images.view(index, view, variation), images.scorer, NOTHING) if view else images.encoded(index)
        )
        return frame.described.tokens()

    wanted = shared_out(_TILES // tiles_each, _VIEWS_OF_MANY)
    found = _candidates(wanted, whole, preset.bank_size * min(tiles_each, _MOST_TILES), known.get("whole"))
    if preset.zoom is None:
        return Banks(found, None)
    wanted = shared_out(_CLOSE_VIEWS)
    count = -(-preset.zoom.forced * min(tiles_each, _MOST_TILES) // len(wanted[0]))
    close = _candidates(
        wanted, lambda i, view: _closely(images, i, view, variation, count), preset.bank_size, known.get("close")
    )
    return Banks(found, close)


def _closely(images: Images, index: int, view: int, variation: Variation, count: int) -> Array:
    image, scorer, rng = images[index], images.scorer, np.random.default_rng([index, view])
    assert scorer.preset.zoom
    seen = image.showing(augmentations.view(image.frame, view, variation, index))
    regions = zoom.forced_regions(image.tiling.grid_hw, scorer.preset.zoom.sides, count, rng)
    if (mask := scorer.areas(images.encoded(index).pose).hidden(image.size_hw)).any():
        moved = augmentations.view(mask.view(np.uint8) * np.uint8(255), view, variation, index)
        hidden = screening.ignored_on(moved, image.tiling.grid_hw)
        regions = [box for box in regions if not zoom.crop(hidden, box, hidden.shape).any()] or regions
    # A star graph has met this many regions at a time, in training and in use.
    step = scorer.preset.zoom.regions
    groups = (regions[start : start + step] for start in range(0, len(regions), step))
    closer = (pair for group in groups for pair in refine.close_stages(seen, group, scorer.preset, scorer.engines))
    return np.pad(np.concatenate([encoded.descriptors(scorer.engines) for _, encoded in closer]), ((0, 0), (0, 3)))


def _candidates(
    groups: Sequence[Sequence[tuple[int, int]]],
    tokens_of: Callable[[int, int], Array],
    size: int,
    known: Clusters | None,
) -> Candidates:
    """Each group of images and views is clustered alone."""
    wanted = [(pair, _CANDIDATES // len(group)) for group in groups for pair in group]
    values, picks, sampler = [], [], _Sampler()
    for number, (pair, quota) in enumerate(track(wanted, "Learning good parts")):
        tokens = tokens_of(*pair)
        picks.append(known.tokens[known.views == number] if known else sampler.chosen(tokens, max(1, quota)))
        values.append(tokens[picks[-1]].astype(np.float16))
    views = np.repeat(np.arange(len(wanted)), [len(each) for each in picks])
    found = Candidates(
        np.concatenate(values),
        np.array([i for (i, _), _ in wanted])[views],
        known or Clusters(views, np.concatenate(picks), views, views),
    )
    if known:
        return found
    own = np.split(found.values, np.searchsorted(views, [len(groups[0])]))
    basis, entries = memory_bank.principal_axes(own[0][:, :-3]), np.zeros(0, int)
    for some, most in zip(own, (size, size // 2), strict=True):
        chunks = (x.astype(np.float32) for x in np.array_split(some, 8))
        keys = np.concatenate([memory_bank.keys_of(x[:, :-3], x[:, -3:], basis) for x in chunks])
        entries = np.append(entries, entries.max(initial=-1) + 1 + memory_bank.clusters_of(keys, most))
    return replace(found, clusters=replace(found.clusters, entries=entries, basis=basis))


class _Sampler:
    """Where a view has more patches than its quota, those unlike all earlier ones are favoured.

    A rare look then reaches the bank from a thousand images as surely as from sixteen.
    """

    def __init__(self) -> None:
        self._rng = np.random.default_rng(0)
        self._basis = self._seen = np.zeros(0)

    def chosen(self, tokens: Array, quota: int) -> Array:
        if len(tokens) <= quota:
            return np.arange(len(tokens))
        if not self._basis.size:
            self._basis = memory_bank.principal_axes(tokens[:, :-3])
        keys, weights = memory_bank.keys_of(tokens[:, :-3], tokens[:, -3:], self._basis), np.ones(len(tokens))
        if self._seen.size:
            nearest = self._seen[memory_bank.nearest(keys, memory_bank.index_of(self._seen))]
            weights = np.square(keys - nearest).sum(axis=1) ** 2
        chosen = np.argsort(-weights / self._rng.standard_exponential(len(tokens)))[:quota]
        new = keys[chosen[: 1 + quota // 4]]
        self._seen = self._rng.permutation(
            np.concatenate([self._seen.reshape(-1, keys.shape[1]), new], dtype=np.float32)
        )[:_SEEN]
        return chosen
