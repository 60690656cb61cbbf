"""Deriving a calibration from a recipe: prompts, what is known of the good parts, and thresholds."""

import hashlib
from dataclasses import dataclass, replace
from functools import cache as memoised
from pathlib import Path
from typing import Any

import numpy as np

from flawscope.arrays import Array
from flawscope.calibration import augment, fallback, leave_one_out, lessons, prompting
from flawscope.calibration.artifact import Calibration, Metadata, method_key
from flawscope.calibration.references import Decoded
from flawscope.errors import RecipeError
from flawscope.inference.coarse import Scorer
from flawscope.io import cache
from flawscope.io.images import read_pages
from flawscope.models import heads, presets
from flawscope.models.presets import Preset, Zoom
from flawscope.recipes.file import Recipe, Settings
from flawscope.runtimes.engine import Engines
from flawscope.runtimes.graphs import graph_card
from flawscope.runtimes.target import Target, offered
from flawscope.stages import exposure, frames, verdict
from flawscope.stages.augmentations import Variation


@dataclass(frozen=True)
class Guide:
    """What the runtime's default precision settles for the others, so that a swap moves verdicts no more than it must.

    The least change in the features gives other groups of patches, and from few parts another threshold. Both move
    scores more than a precision does.
    """

    engines: Engines
    thresholds: verdict.Thresholds


def calibration_folder(recipe: Recipe, target: Target) -> Path:
    """Where the calibration of this recipe for this target is, after deriving it if need be."""

    def build(folder: Path) -> None:
        preset, guide = preset_of(recipe), None
        if recipe.good_images and (guiding := guide_of(preset, target)) and guiding != target:
            known = Calibration.load(calibration_folder(recipe, guiding))
            guide = Guide(memoised(guiding.engine), known.metadata.thresholds)
        derive(recipe, preset, target, memoised(target.engine), guide).save(folder)

    return cache.built(place_of(recipe, target), build)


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


def guide_of(preset: Preset, target: Target) -> Target | None:
    """The runtime's default precision, unless the weights are the user's own, which may not bear it."""
    shipped = preset.merges_background and preset.encoder == presets.PRESETS[preset.name].encoder
    return replace(target, precision=offered(target.runtime)[0]) if shipped else None


def derive(recipe: Recipe, preset: Preset, target: Target, engines: Engines, guide: Guide | None = None) -> Calibration:
    preset, settings = _with_fitting_head(preset, recipe), recipe.settings
    _require_expert(settings, preset, recipe)
    for network in preset.inspecting():  # Exports show their own progress, so they must not run under another bar.
        engines(network)
    said, fitted = prompting.fitted(recipe.name, settings.descriptions, preset, target)
    if recipe.ignored:
        fitted = replace(fitted, ignored=read_pages(recipe.ignored, "The ignore mask")[0])
    scorer = Scorer(fitted, preset, engines)
    camera = frames.learn_camera([frames.Frame.of(each.pixels()) for each in recipe.references or recipe.good_images])
    images = Decoded(recipe.good_images, camera, preset, recipe.name)
    taught = np.arange(len(images)) >= len(recipe.references)
    good = augment.study(images, scorer, int(taught.sum()), guide.engines if guide else None) if images else None
    tried = leave_one_out.of_good_parts(images, good, taught, scorer)
    if good:
        scorer = replace(scorer, fitted=good.taught(fitted, tried.odd))
    variation, rate = good.variation if good else Variation(), settings.false_reject_rate
    if tried.scores and tried.count >= verdict.MIN_PARTS:
        thresholds = leave_one_out.thresholds(tried.scores, tried.parts, tried.used, rate, verdict.GOOD_IMAGES)
    else:
        thresholds = fallback.thresholds(images, tried, variation, camera, rate, scorer, target)
    if guide and verdict.alike(thresholds, guide.thresholds):
        thresholds = guide.thresholds
    for index in np.flatnonzero(taught).tolist():
        thresholds = verdict.passing(thresholds, leave_one_out.final_score(images[index], thresholds, scorer))
    if good:
        fitted = replace(scorer.fitted, filters=_filters(recipe, camera, good, thresholds, scorer))
    metadata = Metadata(
        settings=settings,
        revision=recipe.revision,
        preset=preset,
        patch_px=graph_card(preset.encoder).patch_px,
        target=target,
        camera=camera,
        exposure=exposure.learn([good.exposures[i] for i in np.flatnonzero(~tried.odd)]) if good else None,
        thresholds=thresholds,
        descriptions=tuple(said),
        variation=variation,
        parts=tuple(tried.parts.tolist()),
        good_scores=tuple(tried.final(thresholds)),
        odd=tuple(np.flatnonzero(tried.odd).tolist()),
    )
    return Calibration(metadata, fitted)


def _filters(
    recipe: Recipe, camera: frames.Camera, good: augment.GoodParts, thresholds: verdict.Thresholds, scorer: Scorer
) -> Array | None:
    flawed = [lesson for lesson in recipe.lessons if lesson.defective]
    masks = (read_pages(each.mask, each.name)[0] if each.mask else None for each in flawed)
    images = Decoded(flawed, camera, scorer.preset, recipe.name)
    return lessons.filters(zip(images, masks, strict=True), good, scorer, thresholds.review * thresholds.reject)


def _require_expert(settings: Settings, preset: Preset, recipe: Recipe) -> None:
    if settings.expert == "head" and preset.head is None:
        raise heads.untrained(preset)
    if settings.expert == "memory" and not recipe.good_images:
        raise RecipeError("The memory cannot be the expert without good images. Enroll some, or use --expert head.")
