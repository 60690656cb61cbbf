"""From good images to a memory, and to each one's score against the others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from flawscope.arrays import Array
from flawscope.presets import Preset
from flawscope.progress import track
from flawscope.runtimes.engine import Engines
from flawscope.scoring import Knowledge, Working, encode, find_boxes, raw_map
from flawscope.stages import copies, memory, verdict, views

_TILES_ENCODED = 128  # Views are added to the good images until there are about this many tiles.
_CANDIDATES = 49152  # patches that the bank is chosen from
_FOLDS = 16  # With more distinct parts than this, several are left out together.
_PROBE_TILES, _PROBE_VIEWS = 6, 4

Describe = Callable[[int, int, bool], Array]  # image, view, whether views turn -> descriptors


@dataclass(frozen=True)
class GoodParts:
    """Descriptors from views of every good image, before they are reduced to a bank."""

    images: Sequence[Working]
    parts: Array  # for each image; near-copies share a number
    rotates: bool
    candidates: Array
    owners: Array  # the image that each candidate is from
    basis: Array

    def memory_without(self, left_out: Array) -> memory.Memory:
        """`left_out` is a bool for each image, and takes all its views with it."""
        return memory.remember(self.candidates[~left_out[self.owners]], self.basis)


def study(images: Sequence[Working], preset: Preset, engines: Engines) -> GoodParts:
    parts = np.array(copies.group_copies([copies.thumbnail(image.pixels) for image in images]))

    def described(image: int, number: int, rotates: bool) -> Array:
        seen = replace(images[image], pixels=views.view(images[image].pixels, number, rotates=rotates))
        return np.concatenate([memory.descriptors(tile) for some in encode(seen, preset, engines) for tile in some])

    rotates = _part_rotates(images, parts, described)
    candidates, owners = _candidates(images, partial(described, rotates=rotates))
    return GoodParts(images, parts, rotates, candidates, owners, memory.principal_axes(candidates))


def raw_score(image: Working, knowledge: Knowledge, preset: Preset, engines: Engines) -> float:
    boxes = find_boxes(image, knowledge, preset, engines)
    return verdict.image_score(raw_map(image, boxes, knowledge, preset, engines)[0])


def left_out_scores(good: GoodParts, knowledge: Knowledge, preset: Preset, engines: Engines) -> Array:
    """Each image's raw score against a memory that holds neither it nor a near-copy. Zeros, for a single part."""
    scores, folds = np.zeros(len(good.images)), good.parts % _FOLDS
    for fold in track(range(folds.max() + 1 if folds.any() else 0), "Leaving each out"):
        others = replace(knowledge, memory=good.memory_without(folds == fold))
        for i in np.flatnonzero(folds == fold):
            scores[i] = raw_score(good.images[i], others, preset, engines)
    return scores


def _candidates(images: Sequence[Working], described: Callable[[int, int], Array]) -> tuple[Array, Array]:
    """Descriptors from views of every image, and the image that each is from."""
    each = int(np.clip(_TILES_ENCODED // sum(image.tiling.count for image in images), 1, views.VIEWS))
    # Images that cannot have every view take turns, so that together they have them all.
    wanted = [(i, n and 1 + (n + i * (each - 1)) % (views.VIEWS - 1)) for i in range(len(images)) for n in range(each)]
    if each == 1:
        wanted = [(i, i % views.VIEWS) for i in range(len(images))]
    rng = np.random.default_rng(0)
    quota = max(1, _CANDIDATES // len(wanted))
    drawn = [rng.permutation(described(*pair))[:quota].copy() for pair in track(wanted, "Learning good parts")]
    return np.concatenate(drawn), np.repeat([image for image, _ in wanted], [len(some) for some in drawn])


def _part_rotates(images: Sequence[Working], parts: Array, described: Describe) -> bool:
    """Whether turned views of the other parts explain a part better than tilted ones do."""
    distinct = np.unique(parts, return_index=True)[1].tolist()
    if len(distinct) == 1:
        return True  # Nothing shows how parts arrive, and the next one may well be turned.
    chosen = distinct[: max(2, _PROBE_TILES // images[0].tiling.count)]
    upright = [described(i, 0, False) for i in chosen]
    basis = memory.principal_axes(np.concatenate(upright))

    def unexplained(rotates: bool) -> float:
        seen = [
            np.concatenate([own, *(described(i, n, rotates) for n in range(1, _PROBE_VIEWS))])
            for i, own in zip(chosen, upright, strict=True)
        ]
        total = 0.0
        for i, own in enumerate(upright):
            others = np.concatenate(seen[:i] + seen[i + 1 :])
            gaps = memory.distances(own, memory.remember(others, basis, size=len(others)))
            total += float(np.sort(gaps)[-len(gaps) // 20 :].mean())
        return total

    return unexplained(True) < unexplained(False)
