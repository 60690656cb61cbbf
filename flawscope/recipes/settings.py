"""Giving a recipe its settings, at enrolment and later."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import numpy as np
from pydantic import ValidationError

from flawscope import defaults
from flawscope.errors import RecipeError
from flawscope.io.images import encode_lossless, encode_png, name_of, read_mask, read_pages
from flawscope.models import heads, presets, weights
from flawscope.recipes import descriptions, zones
from flawscope.recipes.recipe import Recipe, Settings, explain

_DEFAULTS = {"preset": defaults.PRESET, "false_reject_rate": defaults.FALSE_REJECT_RATE}
NAMES = (*Settings.model_fields, "ignore")
BLANK = Recipe(Settings.model_validate({"name": "part"} | _DEFAULTS), ())


def with_settings(recipe: Recipe, settings_given: Mapping[str, Any], *, good_images: bool = False) -> Recipe:
    """The settings are in the forms that `enroll` takes. None gives a setting its default. Nothing is calibrated.

    `good_images` says that the recipe is yet to get some.
    """
    if unknown := settings_given.keys() - {*NAMES, "zone_image"}:
        raise RecipeError(f"There is no setting {unknown.pop()!r}. Choose from: {', '.join(NAMES)}.")
    given: dict[str, Any] = dict(settings_given)
    held: dict[str, Any] = {}
    if given.get("threshold") is not None and any(given.get(x) for x in ("false_reject_rate", "escape_rate")):
        raise RecipeError("A threshold and a rate are both given, but the rate places the threshold. Give one.")
    if given.get("false_reject_rate") is not None:  # Whatever was asked for last is what holds.
        given = {"threshold": None, "escape_rate": None} | given
    if given.get("escape_rate") is not None:
        given = {"threshold": None} | given
    if given.keys() & {"preset", "networks", "expert"}:
        held["head"] = _choose_networks(recipe, given, good_images or bool(recipe.good_images))
    if "ignore" in given:
        held["ignored"] = _ignore_mask(given.pop("ignore"), recipe)
    if "zones" in given or given.get("zone_image") is not None:
        held["zone_image"] = _choose_zones(recipe, given)
    given.pop("zone_image", None)
    if isinstance(tray := given.get("tray"), str):
        given["tray"] = zones.tray_fields(tray)
    if off := given.get("checks_off"):
        given["checks_off"] = sorted({off} if isinstance(off, str) else set(off))
    if described := given.get("descriptions"):
        given["descriptions"] = _own_descriptions(described, given.get("name") or recipe.name)
    chosen = {name: x for name, x in (dict(recipe.settings) | given).items() if x is not None}
    try:
        settings = Settings.model_validate(_DEFAULTS | chosen)
    except ValidationError as error:
        raise RecipeError(f"{explain(error, chosen)}.") from None
    if len({zone.name for zone in settings.zones}) < len(settings.zones):
        raise RecipeError("Two zones have one name. Give each its own.")
    if drawn_on := held.get("zone_image"):
        height, width = read_pages(drawn_on, "")[0].shape[:2]
        for zone in settings.zones:
            if (np.min(zone.points, axis=0) >= (width, height)).any() or (np.max(zone.points, axis=0) <= 0).any():
                raise RecipeError(f'Zone "{zone.name}" lies outside its image, which is {width}×{height}. Move it.')
    return replace(recipe, settings=settings, **held)


def require_sample(recipe: Recipe) -> None:
    if recipe.settings.escape_rate and not any(lesson.sample for lesson in recipe.lessons):
        raise RecipeError(
            "An escape rate needs labelled defective parts to be placed on. Give them to `flawscope tune`."
        )


def _choose_networks(recipe: Recipe, given: dict[str, Any], good_images: bool) -> bytes | None:
    """Pins them in `given`, and gives the head. Another preset starts from its own networks."""
    preset = given.get("preset", recipe.settings.preset) or defaults.PRESET
    keeps = recipe is not BLANK and preset == recipe.settings.preset and given.get("networks", {}) is not None
    new = {role: os.fspath(source) for role, source in (given.get("networks") or {}).items()}
    kept = {role: x for role, x in recipe.settings.networks.items() if keeps and role not in given.keys() | new.keys()}
    if (expert := given.get("expert")) is not None and expert not in get_args(presets.OwnExpert):
        if not Path(expert).is_file():
            raise RecipeError(f"The expert {os.fspath(expert)!r} is no file. Name map, memory, head or an ONNX file.")
        new["expert"], given["expert"] = os.fspath(expert), None
    head = recipe.head if keeps and "head" not in new else _trained_head(preset, kept | new, needed=not good_images)
    # A head is not among them, since the recipe carries it.
    named = {role: source for role, source in new.items() if role != "head" or source == presets.OFF}
    roles = ("encoder", "text", "detector", "sam", "upscaler", "expert")
    given["networks"] = weights.pin_all(preset, kept | named, roles)
    return head


def _trained_head(preset: str, sources: Mapping[str, str], *, needed: bool) -> bytes | None:
    """The head that the user names or last trained, which the recipe then carries. A shipped head is not copied."""
    local = {role: str(Path(source).resolve()) if Path(source).exists() else source for role, source in sources.items()}
    chosen = presets.resolve(preset, local)
    path = Path(sources.get("head") or heads.latest_trained(chosen))
    if chosen.head and ("head" in sources or (path.exists() and not heads.is_shipped(chosen))):
        heads.read_card(path)
        return path.read_bytes()
    if needed and not (chosen.head and chosen.head.source):
        raise heads.untrained(chosen)
    return None


def _ignore_mask(image: Any, recipe: Recipe) -> bytes | None:
    if image is None:
        return None
    sizes = {each.pixels().shape[:2] for each in recipe.references[:16]}
    return encode_png(read_mask(image, name_of(image, "The ignore mask"), sizes.pop() if len(sizes) == 1 else None))


def _choose_zones(recipe: Recipe, given: dict[str, Any]) -> bytes | None:
    """Reads them in `given`, and gives the image that they were drawn on."""
    told, image = given.get("zones", recipe.settings.zones), given.get("zone_image")
    if isinstance(told, str | os.PathLike):
        told, named = zones.read(Path(told))
        image = named if image is None else image
    given["zones"] = list(told or ())
    if not told:
        return None
    if image is not None:
        return encode_lossless(read_pages(image, name_of(image, "The zones' image"))[0])
    if not recipe.zone_image and not recipe.good_images:
        raise RecipeError('The zones need the image that they were drawn on. Name it, as in image = "part.png".')
    return recipe.zone_image or recipe.good_images[0].png


def _own_descriptions(given: str | os.PathLike[str] | Sequence[str], product: str) -> list[str]:
    if not isinstance(given, str | os.PathLike):
        return list(given)
    library = descriptions.read(Path(given))
    if not (found := descriptions.matching(library, product)):
        raise RecipeError(
            f"{given} has no descriptions for {product!r}; its keys are {list(library)}. "
            "Add a key whose words are all in the product's name, or the key `any`."
        )
    return found
