"""Changing a recipe's settings, and telling two revisions apart."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from flawscope.common.listing import some_names
from flawscope.errors import RecipeError
from flawscope.evaluation.datasets import trial_samples
from flawscope.io.images import encode_lossless
from flawscope.recipes import effects, settings
from flawscope.recipes.effects import Examiner, Proposal
from flawscope.recipes.recipe import Recipe, Reference
from flawscope.stages import pockets

Place = str | os.PathLike[str]


def change(
    recipe: Recipe | Place,
    *,
    cut_trays: bool = False,
    check: Place | None = None,
    runtime: str | None = None,
    precision: str | None = None,
    **given: Any,
) -> Proposal:
    """The next revision, with any of `enroll`'s settings, a `threshold` or an `escape_rate`. None gives the default.

    With `cut_trays`, the recipe's images show whole trays, and are cut into the pockets of the new `tray`.
    """
    old = recipe if isinstance(recipe, Recipe) else Recipe.load(recipe)
    if not given:
        raise RecipeError("There is nothing to change. Give a setting.")
    new = _cut(old, given.get("tray")) if cut_trays else old
    new = settings.with_settings(new, given)
    if given.get("escape_rate"):
        settings.require_sample(new)
    if new.revision != old.revision:
        held = {name: getattr(new, name) for name in ("settings", "references", "head", "ignored", "zone_image")}
        new = old.changed("; ".join(differences(old, new)), **held)
    return compare(old, new, check=check, runtime=runtime, precision=precision)


def compare(
    old: Recipe, new: Recipe, *, check: Place | None = None, runtime: str | None = None, precision: str | None = None
) -> Proposal:
    """How two revisions fare on their images, each left out in turn, and on the labelled folder `check`."""
    apart = trial_samples(Path(check)) if check else []
    after = Examiner.of(new, runtime, precision)
    return effects.propose(Examiner.of(old, runtime, precision), after, apart)


def _cut(recipe: Recipe, given: Any) -> Recipe:
    tray = settings.with_settings(recipe, {"tray": given}).settings.tray
    if tray is None or recipe.settings.tray:
        raise RecipeError("Images are cut only when a recipe is first given a tray. Leave that option out.")
    if recipe.lessons or recipe.ignored or recipe.settings.zones:
        raise RecipeError("The lessons, zones or ignore mask are of whole trays. Take them back first.")
    cut: list[Reference] = []
    for image in recipe.references:
        for pocket, box in tray.pockets((pixels := image.pixels()).shape, image.name).items():
            png = encode_lossless(pockets.cut(pixels, box))
            cut.append(replace(image, name=f"{image.name} (pocket {pocket})", png=png))
    return replace(recipe, references=tuple(cut))


def described(recipe: Recipe) -> dict[str, str]:
    """Each setting, in words."""
    values = dict(recipe.settings) | {"zones": [zone.name for zone in recipe.settings.zones]}
    values |= {"networks": [f"{role}={source}" for role, source in recipe.settings.networks.items()]}
    values |= {"ignore": recipe.ignored and "a mask"}
    texts = {name: ", ".join(x) if isinstance(x, list) else "" if x is None else str(x) for name, x in values.items()}
    return {name: text or "not set" for name, text in texts.items()}


def differences(old: Recipe, new: Recipe) -> list[str]:
    """In words."""
    was, now = described(old), described(new)
    told = [
        f"{name}: {was[name]} -> {x}" for name, x in now.items() if name not in ("zones", "ignore") and x != was[name]
    ]
    zones = [{zone.name: zone for zone in each.settings.zones} for each in (old, new)]
    for name in zones[0] | zones[1]:
        if zones[0].get(name) != zones[1].get(name):
            told.append(
                f"zone {name}: {'added' if name not in zones[0] else 'changed' if name in zones[1] else 'gone'}"
            )
    for name, what in (("ignored", "the ignore mask"), ("head", "the head"), ("zone_image", "the zones' image")):
        if (first := getattr(old, name)) != (second := getattr(new, name)):
            told.append(f"{what}: {'added' if not first else 'changed' if second else 'gone'}")
    for what, before, after in (("good images", old.references, new.references), ("lessons", old.lessons, new.lessons)):
        held = [{each.sha256: each for each in images} for images in (before, after)]
        groups = {
            "added": [x for key, x in held[1].items() if key not in held[0]],
            "gone": [x for key, x in held[0].items() if key not in held[1]],
            "labelled anew": [x for key, x in held[1].items() if held[0].get(key, x) != x],
        }
        for how, images in groups.items():
            if images:
                told.append(f"{what} {how}: {len(images)} ({some_names([Path(each.name) for each in images])})")
    return told
