"""Making a recipe from good images, and telling the user what was noticed about them."""

import os
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from flawscope import defaults
from flawscope.errors import EnrolmentWarning, ImageError, RecipeError
from flawscope.io.images import Image, encode_lossless, listed, name_of, printable, read_pages
from flawscope.progress import track
from flawscope.recipes import settings
from flawscope.recipes.conclusions import concluded
from flawscope.recipes.recipe import Recipe, Reference
from flawscope.recipes.zones import Tray, Zone
from flawscope.runtimes.target import choose, on_first_working
from flawscope.stages import frames, pockets


def enroll(
    good_images: Iterable[Image] | Image,
    name: str = "part",
    *,
    preset: str = defaults.PRESET,
    false_reject_rate: float = defaults.FALSE_REJECT_RATE,
    mm_per_px: float | None = None,
    min_defect_size: float | None = None,
    ignore: Image | None = None,
    zones: str | os.PathLike[str] | Sequence[Zone | Mapping[str, Any]] = (),
    zone_image: Image | None = None,
    tray: str | Tray | None = None,
    fixtured: bool | None = None,
    rotates: bool | None = None,
    flips: bool | None = None,
    checks_off: Sequence[str] = (),
    zoom: str | None = None,
    expert: str | os.PathLike[str] | None = None,
    diffusion_steps: int | None = None,
    descriptions: str | os.PathLike[str] | Sequence[str] = (),
    networks: Mapping[str, str | os.PathLike[str]] | None = None,
    runtime: str | None = None,
    precision: str | None = None,
) -> Recipe:
    """A recipe from paths, folders, encoded bytes or arrays. With none it is zero-shot, and `name` should say what
    the product is. `descriptions` of its defects, a list or a TOML file, add to the built-in ones. With a `tray`,
    the images show whole trays.

    `fixtured`, `rotates` and `flips` are found from the images unless they are given. Images that look like defective
    parts are set aside as `recipe.suspects`, and an unreadable one is left out. That, and all else worth knowing, is
    in `recipe.notes` and is raised as an EnrolmentWarning. `runtime` and `precision` choose what is calibrated now; the
    recipe works with any.
    """
    choose(runtime, precision)  # One that cannot be had is refused before any image is read.
    images = listed(good_images)
    chosen = {
        "name": name,
        "preset": preset,
        "false_reject_rate": false_reject_rate,
        "mm_per_px": mm_per_px,
        "min_defect_size": min_defect_size,
        "tray": tray,
        "fixtured": fixtured,
        "rotates": rotates,
        "flips": flips,
        "checks_off": checks_off,
        "zoom": zoom,
        "expert": expert,
        "diffusion_steps": diffusion_steps,
        "descriptions": descriptions,
        "networks": networks,
    }
    recipe = settings.with_settings(settings.BLANK, chosen, good_images=bool(images))
    read, notes = _read_references(images, name, recipe.settings.tray) if images else ([], [])
    recipe = replace(recipe, references=tuple(reference for reference, _ in read), notes=tuple(notes))
    recipe = settings.with_settings(recipe, {"ignore": ignore, "zones": zones, "zone_image": zone_image})
    recipe = on_first_working(partial(concluded, replace(recipe, change="enrolled")), runtime, precision)
    for note in recipe.notes:
        warnings.warn(note, EnrolmentWarning, stacklevel=2)
    return recipe


def with_images(recipe: Recipe, images: Iterable[Image]) -> Recipe:
    """Its next revision, with more good or unsorted images. That is not yet calibrated."""
    read, notes = _read_references(listed(images), recipe.name, recipe.settings.tray)
    held = {each.sha256 for each in (*recipe.references, *recipe.lessons)}
    new = tuple(reference for reference, _ in read if reference.sha256 not in held)
    return recipe.changed(f"enrolled {len(new)} more", references=recipe.references + new, notes=tuple(notes))


def blank_recipe(preset: str, sources: Mapping[str, str]) -> Recipe:
    """One that names networks and has no images, and is not calibrated."""
    return settings.with_settings(settings.BLANK, {"preset": preset, "networks": sources}, good_images=True)


def _read_references(
    images: Sequence[Image], recipe: str, tray: Tray | None
) -> tuple[list[tuple[Reference, frames.Frame]], list[str]]:
    read: list[tuple[Reference, frames.Frame]] = []
    notes: list[str] = []
    for index, image in enumerate(track(images, "Reading good images")):
        name = printable(name_of(image, f"Image {index + 1}"))
        try:
            pages = read_pages(image, name)
            parts = {name if len(pages) == 1 else f"{name} (page {i})": page for i, page in enumerate(pages, 1)}
            if tray:
                parts = {
                    f"{called} (pocket {pocket})": pockets.cut(page, box)
                    for called, page in parts.items()
                    for pocket, box in tray.pockets(page.shape, called).items()
                }
        except ImageError as error:
            notes.append(printable(f"Left out: {error}"))
            continue
        read += [(Reference(called, encode_lossless(part)), frames.Frame.of(part)) for called, part in parts.items()]
    while read:  # Leaving one out can change what the rest say about the camera.
        camera = frames.learn_camera([frame for _, frame in read])
        misfits = [reference for reference, frame in read if frames.misfit(frame, camera)]
        if not misfits:
            return read, notes + _odd_sizes(read)
        notes += [
            f"Left out: {each.name} has another bit depth or range than the rest. Save all alike." for each in misfits
        ]
        read = [pair for pair in read if pair[0] not in misfits]
    raise RecipeError(" ".join([f'No good image could be used for "{recipe}".', *notes[:3]]))


def _odd_sizes(read: Sequence[tuple[Reference, frames.Frame]]) -> list[str]:
    (height, width), count = Counter(frame.size_hw for _, frame in read).most_common(1)[0]
    if not 0.75 * len(read) <= count < len(read):
        return []
    names = ", ".join(reference.name for reference, frame in read if frame.size_hw != (height, width))
    return [f"Not {width}×{height} like the rest: {names}. With these, frames of any shape are accepted."]
