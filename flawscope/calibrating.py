"""Deriving a calibration from a recipe: prompts, the memory bank, and thresholds."""

from dataclasses import replace
from functools import cache as memoised
from pathlib import Path

import numpy as np

from flawscope import cache, heads, presets, remembering, texts
from flawscope.arrays import Array
from flawscope.calibration import Calibration, Facts
from flawscope.errors import EngineError
from flawscope.images import read_pages
from flawscope.presets import Preset
from flawscope.progress import track
from flawscope.recipe import Recipe, Reference
from flawscope.runtimes.engine import Engines
from flawscope.runtimes.graphs import graph_card
from flawscope.runtimes.target import Target
from flawscope.scoring import Knowledge, Working
from flawscope.stages import frames, verdict

_CODE = ("calibrating", "calibration", "descriptions", "remembering", "scoring", "texts")
_FIRST_PRODUCT = 900_000  # past every generated product that training sees
# What thresholds are fitted on, with good images and with none: products, good specimens of each, and their wear.
# Real good parts are less tidy than the ones that the head was trained on.
_GENERATED_FEW_SHOT, _GENERATED_ZERO_SHOT = (12, 2, 2.0), (96, 1, 2.5)


def calibration_folder(recipe: Recipe, target: Target) -> Path:
    """Where the calibration of this recipe for this target is, after deriving it if need be."""
    preset = _preset_of(recipe)
    key = f"{recipe.revision}-{_key(preset, target)}"
    return cache.entry("calibrations", key, lambda folder: _derive(recipe, preset, target).save(folder))


def _key(preset: Preset, target: Target) -> str:
    graphs = [target.graph_key(network) for network in (preset.text, *preset.inspecting())]
    code = cache.code_digest(
        "flawscope.stages:*.py", "flawscope:data/descriptions.toml", *(f"flawscope:{name}.py" for name in _CODE)
    )
    return cache.fingerprint(preset.model_dump(), graphs, target.fingerprint(), code)


def _preset_of(recipe: Recipe) -> Preset:
    sources = dict(recipe.settings.networks)
    if head := recipe.head:
        folder = cache.entry("heads", recipe.revision, lambda at: (at / "head.safetensors").write_bytes(head))
        sources["head"] = str(folder / "head.safetensors")
    preset = presets.resolve(recipe.settings.preset, sources)
    if preset.head and not preset.head.source:
        preset = preset.model_copy(update={"head": None})
    if preset.head is None and not recipe.references:
        raise heads.untrained(preset)
    return preset


def _with_fitting_head(preset: Preset, recipe: Recipe) -> Preset:
    """The shipped head steps aside for the memory on other backbones. Any other misfit is an error."""
    if preset.head is None:
        return preset
    card = heads.read_card(Path(preset.head.source))
    if card.encoder_digest == graph_card(preset.encoder).digest and card.text_digest == graph_card(preset.text).digest:
        return preset
    if recipe.head or not recipe.references:
        raise heads.untrained(preset)
    return preset.model_copy(update={"head": None})


def _pixels(reference: Reference) -> Array:
    return read_pages(reference.png, reference.name)[0]


def _text_knowledge(product: str, own: list[str], preset: Preset, target: Target) -> tuple[list[str], Knowledge]:
    said, prompts = texts.described(product, own), None
    caption = texts.caption(preset.detector, said) if preset.detector else None
    if preset.head:
        said, prompts = texts.prompt_features(product, said, preset, preset.head, target)
    return said, Knowledge(prompts=prompts, caption=caption)


def _derive(recipe: Recipe, preset: Preset, target: Target) -> Calibration:
    preset, settings = _with_fitting_head(preset, recipe), recipe.settings
    for network in preset.inspecting():  # Exports show their own progress, so they must not run under another bar.
        target.graph_file(network)
    said, knowledge = _text_knowledge(recipe.name, settings.descriptions, preset, target)
    engines, patch_px = memoised(target.engine), graph_card(preset.encoder).patch_px
    camera = frames.learn_camera([frames.Frame.of(_pixels(reference)) for reference in recipe.references])
    parts, scores, usual, odd, rotates = np.zeros(0, int), np.zeros(0), np.zeros(0), np.zeros(0, bool), False
    if recipe.references:
        in_8_bits = (frames.to_8_bit(_pixels(each), camera, each.name, recipe.name) for each in recipe.references)
        images = [Working.of(frame, camera, preset.side_patches, patch_px) for frame in in_8_bits]
        good = remembering.study(images, preset, engines)
        parts, rotates = good.parts, good.rotates
        scores = remembering.left_out_scores(good, knowledge, preset, engines)
        by_part = np.bincount(parts, scores) / np.bincount(parts)
        odd_parts = verdict.odd_ones(by_part.tolist())
        usual, odd = np.delete(by_part, odd_parts), np.isin(parts, odd_parts)
        knowledge = replace(knowledge, memory=good.memory_without(odd))
    source = verdict.GOOD_IMAGES
    if len(usual) < verdict.MIN_PARTS:
        source, usual = verdict.GENERATED_PARTS, _generated_scores(len(usual), preset, target, engines)
    if not np.isfinite(usual).all():
        raise EngineError(f"{target} gave scores that are not numbers for good parts. Try --precision fp32.")
    thresholds = verdict.fit(usual.tolist(), settings.false_reject_rate, source)
    facts = Facts(
        settings=settings,
        revision=recipe.revision,
        preset=preset,
        patch_px=patch_px,
        target=target,
        camera=camera,
        thresholds=thresholds,
        descriptions=tuple(said),
        rotates=rotates,
        parts=tuple(parts.tolist()),
        good_scores=tuple(scores / thresholds.reject),
        odd=tuple(np.flatnonzero(odd).tolist()),
    )
    return Calibration(facts, knowledge)


def _generated_scores(shots: int, preset: Preset, target: Target, engines: Engines) -> Array:
    """Raw scores of good generated parts, each judged against `shots` others of its product, by these very engines."""

    def build(folder: Path) -> None:
        from flawscope.generated import specimen

        _, knowledge = _text_knowledge("part", [], preset, target)
        patch_px, camera = graph_card(preset.encoder).patch_px, frames.learn_camera([])
        products, each, wear = _GENERATED_FEW_SHOT if shots else _GENERATED_ZERO_SHOT
        scores = []
        for product in track(range(_FIRST_PRODUCT, _FIRST_PRODUCT + products), "Fitting thresholds on generated parts"):
            drawn = (specimen(product, serial, wear=wear).image for serial in range(each + shots))
            images = [Working.of(image, camera, preset.side_patches, patch_px) for image in drawn]
            if shots:
                good = remembering.study(images[each:], preset, engines)
                knowledge = replace(knowledge, memory=good.memory_without(np.zeros(shots, bool)))
            scores += [remembering.raw_score(image, knowledge, preset, engines) for image in images[:each]]
        np.save(folder / "scores.npy", scores)

    scoring = preset.model_copy(update={"sam": None})
    key = cache.fingerprint(shots, _key(scoring, target), cache.code_digest("flawscope.generated:*.py"))
    return np.load(cache.entry("generated-scores", key, build) / "scores.npy")
