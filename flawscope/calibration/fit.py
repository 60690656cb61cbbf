"""Deriving a calibration from a recipe: prompts, what is known of the good parts, and thresholds."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from flawscope.calibration import fallback, good_parts, prompting
from flawscope.calibration.artifact import Calibration, Metadata, method_key
from flawscope.calibration.references import Stored
from flawscope.errors import RecipeError
from flawscope.inference.coarse import Scorer
from flawscope.inference.preprocess import Preprocessed
from flawscope.io import cache
from flawscope.io.images import read_pages
from flawscope.models import heads, presets
from flawscope.models.presets import Preset, Zoom
from flawscope.recipes.recipe import Recipe, Settings
from flawscope.recipes.zones import Zone
from flawscope.runtimes import feature_cache
from flawscope.runtimes.engine import Engines
from flawscope.runtimes.graphs import graph_card
from flawscope.runtimes.target import Target, offered
from flawscope.stages import frames, registration, screening

_REGISTERED = 16  # good images that show how the part moves


def calibration_folder(recipe: Recipe, target: Target) -> Path:
    """Where the calibration of this recipe for this target is, after deriving it if need be."""

    def build(folder: Path) -> None:
        settings, bare = recipe.settings, {"threshold": None, "mm_per_px": None}  # Nothing is fitted to these.
        if settings.threshold or settings.mm_per_px:
            fitted = Calibration.load(
                calibration_folder(replace(recipe, settings=settings.model_copy(update=bare)), target)
            )
            placed = replace(fitted.metadata.thresholds, review=settings.threshold or fitted.metadata.thresholds.review)
            told = {"settings": settings, "revision": recipe.revision, "thresholds": placed}
            return replace(fitted, metadata=fitted.metadata.model_copy(update=told)).save(folder)
        preset, guide = preset_of(recipe), None
        if recipe.good_images and (guiding := guide_of(preset, target)) and guiding != target:
            guide = Calibration.load(calibration_folder(recipe, guiding))
        return derive(recipe, preset, target, feature_cache.caching(target), guide).save(folder)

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
    """The runtime's default precision, unless the weights are the user's own, which may not bear it.

    It settles the pose, the suspects and the bank's clusters for the other precisions, and the thresholds too where
    they come out alike. The least change in the features would alter those, and move scores more than a precision does.
    """
    shipped = preset.merges_background and preset.encoder == presets.PRESETS[preset.name].encoder
    return replace(target, precision=offered(target.runtime)[0]) if shipped else None


def derive(
    recipe: Recipe, preset: Preset, target: Target, engines: Engines, guide: Calibration | None = None
) -> Calibration:
    """What the `guide` has concluded is taken over: see `guide_of`."""
    preset, settings = _with_fitting_head(preset, recipe), recipe.settings
    _require_expert(settings, preset, recipe)
    for network in preset.inspecting():  # Exports show their own progress, so they must not run under another bar.
        engines(network)
    said, fitted = prompting.fitted(recipe.name, settings.descriptions, preset, target)
    if recipe.ignored:
        fitted = replace(fitted, ignored=read_pages(recipe.ignored, "The ignore mask")[0])
    stored = Stored.of(recipe)
    preset = _fine_enough(preset, settings.zones, stored.camera)
    # Thresholds are placed as if no zone had its own sensitivity, or a strict one would loosen the rest.
    even = [zone.model_copy(update={"sensitivity": 1}) for zone in settings.zones]
    fitted = replace(fitted, template=_template(recipe, stored))
    images = stored.images(Scorer(fitted, preset, engines, bool(stored.good), even, settings.min_defect_size))
    if stored.good:
        fit = good_parts.fit(stored, images, settings, target, guide)
    else:
        usual = fallback.generated(None, images, settings.false_reject_rate, target)
        fit = good_parts.Fit(images.scorer, usual)
    metadata = Metadata(
        settings=settings,
        revision=recipe.revision,
        preset=fit.scorer.preset,
        patch_px=graph_card(preset.encoder).patch_px,
        target=target,
        camera=stored.camera,
        thresholds=replace(fit.thresholds, review=settings.threshold or fit.thresholds.review),
        descriptions=tuple(said),
        conclusions=fit.conclusions,
    )
    return Calibration(metadata, fit.scorer.fitted, fit.clusters)


def _fine_enough(preset: Preset, zones: Sequence[Zone], camera: frames.Camera) -> Preset:
    """A zone's least defect may need a higher resolution than the rest does."""
    sizes = [size for size in (preset.min_defect_px, *(zone.min_defect_size for zone in zones)) if size]
    finer = preset.model_copy(update={"min_defect_px": min(sizes, default=None)})
    usual = Preprocessed.of(camera.typical_hw, lambda: np.zeros(0), camera, finer, graph_card(preset.encoder).patch_px)
    return finer if screening.is_fine(usual.least_size) else preset


def _template(recipe: Recipe, stored: Stored) -> registration.Template | None:
    if not recipe.settings.zones or recipe.zone_image is None:
        return None
    picture = frames.to_8_bit(read_pages(recipe.zone_image, "")[0], stored.camera, "The zones' image", recipe.name)
    others = [frames.scaled(each.pixels(), stored.camera) for each in stored.good[:_REGISTERED]]
    return registration.fit(picture, others, recipe.settings.rotates, recipe.settings.flips)


def _require_expert(settings: Settings, preset: Preset, recipe: Recipe) -> None:
    if settings.expert == "head" and preset.head is None:
        raise heads.untrained(preset)
    if settings.expert == "memory" and not recipe.good_images:
        raise RecipeError("The memory cannot be the expert without good images. Enroll some, or use --expert head.")
