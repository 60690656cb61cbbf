"""Deriving a calibration from a recipe: prompts, what is known of the good parts, and thresholds."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from functools import cache as memoised
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from flawscope import cache, fallback, heads, lessons, presets, remembering, texts, trials
from flawscope.arrays import Array
from flawscope.calibration import Calibration, Facts, method_key
from flawscope.errors import RecipeError
from flawscope.images import read_pages
from flawscope.presets import Preset, Zoom
from flawscope.recipe import Recipe, Reference, Settings
from flawscope.runtimes.engine import Engines
from flawscope.runtimes.graphs import graph_card
from flawscope.runtimes.target import Target, offered
from flawscope.scoring import Judge, Working
from flawscope.stages import exposure, frames, verdict
from flawscope.stages.views import Variation


def calibration_folder(recipe: Recipe, target: Target) -> Path:
    """Where the calibration of this recipe for this target is, after deriving it if need be."""
    engines = memoised(target.engine)
    return cache.built(place_of(recipe, target), lambda at: derive(recipe, preset_of(recipe), target, engines).save(at))


def place_of(recipe: Recipe, target: Target) -> Path:
    return cache.root() / "calibrations" / f"{recipe.revision}-{method_key(preset_of(recipe), target)}"


def preset_of(recipe: Recipe, *, needs_head: bool = True) -> Preset:
    sources = dict(recipe.settings.networks)
    if head := recipe.head:
        name = hashlib.sha256(head).hexdigest()[:16]
        folder = cache.entry("heads", name, lambda at: (at / "head.safetensors").write_bytes(head))
        sources["head"] = str(folder / "head.safetensors")
    preset = presets.resolve(recipe.settings.preset, sources)
    head_network = preset.head if preset.head and preset.head.source else None
    if needs_head and head_network is None and not recipe.good_images:
        raise heads.untrained(preset)
    fuses = head_network is not None and heads.read_card(Path(head_network.source)).star
    fuses &= sources.get("star") != presets.OFF
    return preset.model_copy(update={"head": head_network, "fuses": fuses, **_chosen(recipe.settings, preset)})


def _chosen(settings: Settings, preset: Preset) -> dict[str, Any]:
    """The fields of the preset that the user's settings change."""
    zoom, upscaler = preset.zoom, preset.upscaler
    if settings.zoom == "off":
        zoom = None
    elif changes := {name: x for name, x in (("pixels", settings.zoom), ("expert", settings.expert)) if x}:
        zoom = (zoom or Zoom()).model_copy(update=changes)
    if settings.diffusion_steps:
        if upscaler is None:
            raise RecipeError("Diffusion steps are given, but no upscaler. Name one with --network upscaler=SOURCE.")
        upscaler = upscaler.model_copy(update={"steps": settings.diffusion_steps})
    return {"zoom": zoom, "upscaler": upscaler, "min_defect_px": settings.min_defect_size}


def _with_fitting_head(preset: Preset, recipe: Recipe) -> Preset:
    """The shipped head steps aside for the memory on other backbones. Any other misfit is an error."""
    if preset.head is None:
        return preset
    card = heads.read_card(Path(preset.head.source))
    if card.encoder_digest == graph_card(preset.encoder).digest and card.text_digest == graph_card(preset.text).digest:
        return preset
    if recipe.head or not recipe.good_images:
        raise heads.untrained(preset)
    return preset.model_copy(update={"head": None})


def _pixels(reference: Reference) -> Array:
    return read_pages(reference.png, reference.name)[0]


class _Decoded(Sequence[Working]):
    """Decoded when they are asked for, since hundreds of frames do not fit in memory."""

    def __init__(self, stored: Sequence[Reference], camera: frames.Camera, preset: Preset, recipe: str) -> None:
        patch_px = graph_card(preset.encoder).patch_px

        @lru_cache(maxsize=2)
        def working(index: int) -> Working:
            frame = frames.to_8_bit(_pixels(stored[index]), camera, stored[index].name, recipe)
            return Working.of(frame, camera, preset, patch_px)

        self._working, self._count = working, len(stored)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        return self._working(index)


def guide_of(preset: Preset, target: Target) -> Target | None:
    """Whose encoder groups the good patches: the runtime's default, so that every precision has banks of one make.

    The least change in the features gives other groups, and those move scores more than a precision does.
    Weights of the user's own may not bear that default.
    """
    shipped = preset.skips_ground and preset.encoder == presets.PRESETS[preset.name].encoder
    return replace(target, precision=offered(target.runtime)[0]) if shipped else None


def derive(
    recipe: Recipe, preset: Preset, target: Target, engines: Engines, guide: Engines | None = None
) -> Calibration:
    if guide is None and (guiding := guide_of(preset, target)) and guiding != target:
        guide = memoised(guiding.engine)
    preset, settings = _with_fitting_head(preset, recipe), recipe.settings
    _require_expert(settings, preset, recipe)
    for network in preset.inspecting():  # Exports show their own progress, so they must not run under another bar.
        engines(network)
    said, knowledge = texts.knowledge(recipe.name, settings.descriptions, preset, target)
    if recipe.ignored:
        knowledge = replace(knowledge, ignored=read_pages(recipe.ignored, "The ignore mask")[0])
    judge = Judge(knowledge, preset, engines)
    camera = frames.learn_camera([frames.Frame.of(_pixels(each)) for each in recipe.references or recipe.good_images])
    images = _Decoded(recipe.good_images, camera, preset, recipe.name)
    taught = np.arange(len(images)) >= len(recipe.references)
    parts, odd, good, found = np.zeros(0, int), np.zeros(len(images), bool), None, None
    if images:
        good = remembering.study(images, judge, int(taught.sum()), guide)
        parts = good.parts
        if parts.any():
            found = trials.scores(trials.left_out(images, good, judge), judge)
            odd = np.isin(
                parts, np.setdiff1d(verdict.odd_ones(trials.by_part(found.second, parts).tolist()), parts[taught])
            )
        judge = replace(judge, knowledge=good.taught(knowledge, odd))
    # Lessons were chosen for their high scores, so they say little of the usual part.
    used = ~odd & ~taught if len(set(parts[~odd & ~taught].tolist())) >= verdict.MIN_PARTS else ~odd
    variation, rate = good.variation if good else Variation(), settings.false_reject_rate
    if found and len(set(parts[used].tolist())) >= verdict.MIN_PARTS:
        thresholds = trials.thresholds(found, parts, used, rate, verdict.GOOD_IMAGES)
    else:
        roughness = fallback.roughness(images, variation, judge) if images else None
        generated = fallback.scores(len(set(parts[used].tolist())), roughness, preset, target)
        each = np.arange(len(generated.first))
        thresholds = trials.thresholds(generated, each, each >= 0, rate, verdict.GENERATED_PARTS)
        if found:
            thresholds = verdict.passing(thresholds, float(np.median(found.second[used])))
    for index in np.flatnonzero(taught).tolist():
        thresholds = verdict.passing(thresholds, trials.final_score(images[index], thresholds, judge))
    if good:
        flawed = [lesson for lesson in recipe.lessons if lesson.defective]
        masks = (read_pages(each.mask, each.name)[0] if each.mask else None for each in flawed)
        decoded = _Decoded(flawed, camera, preset, recipe.name)
        filters = lessons.filters(zip(decoded, masks, strict=True), good, judge, thresholds.review * thresholds.reject)
        knowledge = replace(judge.knowledge, filters=filters)
    scores = found.final(thresholds.gate * thresholds.reject) if found else np.zeros(len(parts))
    facts = Facts(
        settings=settings,
        revision=recipe.revision,
        preset=preset,
        patch_px=graph_card(preset.encoder).patch_px,
        target=target,
        camera=camera,
        exposure=exposure.learn([good.exposures[i] for i in np.flatnonzero(~odd)]) if good else None,
        thresholds=thresholds,
        descriptions=tuple(said),
        variation=variation,
        parts=tuple(parts.tolist()),
        good_scores=tuple(scores / thresholds.reject),
        odd=tuple(np.flatnonzero(odd).tolist()),
    )
    return Calibration(facts, knowledge)


def _require_expert(settings: Settings, preset: Preset, recipe: Recipe) -> None:
    if settings.expert == "head" and preset.head is None:
        raise heads.untrained(preset)
    if settings.expert == "memory" and not recipe.good_images:
        raise RecipeError("The memory cannot be the expert without good images. Enroll some, or use --expert head.")
