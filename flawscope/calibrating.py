"""Deriving a calibration from a recipe's good images: the memory bank, and thresholds by leave-one-out."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache as memoised
from functools import partial
from pathlib import Path

import numpy as np

from flawscope import cache, presets
from flawscope.arrays import Array
from flawscope.calibration import Calibration, Facts
from flawscope.images import read_pages
from flawscope.progress import track
from flawscope.recipe import Recipe, Reference
from flawscope.runtimes.graphs import graph_key
from flawscope.runtimes.target import Target
from flawscope.scoring import Working, describe, raw_map
from flawscope.stages import copies, frames, memory, verdict, views

_TILES_ENCODED = 128  # Views are added to the good images until there are about this many tiles.
_CANDIDATES = 49152  # patches that the bank is chosen from
_FOLDS = 16  # With more distinct parts than this, several are left out together.
_PROBE_TILES, _PROBE_VIEWS = 6, 4

Describe = Callable[[int, int, bool], Array]  # image, view, whether views turn -> descriptors


def calibration_folder(recipe: Recipe, target: Target) -> Path:
    """Where the calibration of this recipe for this target is, after deriving it if need be."""
    preset = presets.resolve(recipe.settings.preset, recipe.settings.networks)
    graphs = [graph_key(network, target.precision) for network in preset.networks().values()]
    code = cache.code_digest("flawscope.stages:*.py", "flawscope:calibrat*.py", "flawscope:scoring.py")
    key = cache.fingerprint(preset.model_dump(), graphs, target.fingerprint(), code)
    return cache.entry("calibrations", f"{recipe.revision}-{key}", lambda at: _derive(recipe, preset, target).save(at))


def _pixels(reference: Reference) -> Array:
    return read_pages(reference.png, reference.name)[0]


def _derive(recipe: Recipe, preset: presets.Preset, target: Target) -> Calibration:
    engines = memoised(target.engine)
    engines(preset.encoder)  # An export shows its own progress, and must not run under another bar.
    camera = frames.learn_camera([frames.Frame.of(_pixels(reference)) for reference in recipe.references])
    images = [
        Working.of(frames.to_8_bit(_pixels(reference), camera, reference.name, recipe.name), camera, preset)
        for reference in track(recipe.references, "Reading good images")
    ]
    parts = np.array(copies.group_copies([copies.thumbnail(image.pixels) for image in images]))

    def described(image: int, number: int, rotates: bool) -> Array:
        seen = replace(images[image], pixels=views.view(images[image].pixels, number, rotates=rotates))
        return np.concatenate(list(describe(seen, preset, engines)))

    rotates = _part_rotates(images, parts, described)
    candidates, owners = _candidates(images, partial(described, rotates=rotates))
    basis = memory.principal_axes(candidates)

    scores = np.zeros(len(images))
    folds = parts % _FOLDS
    for fold in track(range(folds.max() + 1 if folds.any() else 0), "Leaving each out"):
        others = memory.remember(candidates[folds[owners] != fold], basis)
        for i in np.flatnonzero(folds == fold):
            scores[i] = verdict.image_score(raw_map(images[i], others, preset, engines))

    by_part = np.bincount(parts, scores) / np.bincount(parts)
    odd_parts = verdict.odd_ones(by_part.tolist()) if len(by_part) >= verdict.MIN_PARTS else []
    usual, odd = np.delete(by_part, odd_parts), np.isin(parts, odd_parts)
    if len(usual) >= verdict.MIN_PARTS:
        thresholds = verdict.from_good_parts(usual.tolist(), recipe.settings.false_reject_rate)
    else:
        thresholds = verdict.from_generated_parts(len(usual), recipe.settings.false_reject_rate)
    facts = Facts(
        settings=recipe.settings,
        revision=recipe.revision,
        preset=preset,
        target=target,
        camera=camera,
        thresholds=thresholds,
        rotates=rotates,
        parts=tuple(parts.tolist()),
        good_scores=tuple(scores / thresholds.reject),
        odd=tuple(np.flatnonzero(odd).tolist()),
    )
    return Calibration(facts, memory.remember(candidates[~odd[owners]], basis))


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
