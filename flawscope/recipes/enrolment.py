"""Making a recipe from good images, and telling the user what was noticed about them."""

import os
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import get_args

from pydantic import ValidationError

from flawscope import defaults
from flawscope.errors import EnrolmentWarning, ImageError, RecipeError
from flawscope.io.images import Image, encode_lossless, encode_png, listed, name_of, printable, read_mask, read_pages
from flawscope.models import heads, presets, weights
from flawscope.progress import track
from flawscope.recipes import descriptions as description_files
from flawscope.recipes.conclusions import concluded
from flawscope.recipes.recipe import Recipe, Reference, Settings, explain
from flawscope.runtimes.target import choose
from flawscope.stages import frames


def enroll(
    good_images: Iterable[Image] | Image,
    name: str = "part",
    *,
    preset: str = defaults.PRESET,
    false_reject_rate: float = defaults.FALSE_REJECT_RATE,
    mm_per_px: float | None = None,
    min_defect_size: float | None = None,
    ignore: Image | None = None,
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
    the product is. `descriptions` of its defects, a list or a TOML file, add to the built-in ones.

    `fixtured`, `rotates` and `flips` are found from the images unless they are given. Images that look like defective
    parts are set aside as `recipe.suspects`, and an unreadable one is left out. That, and all else worth knowing, is
    in `recipe.notes` and is raised as an EnrolmentWarning. `runtime` and `precision` choose what is calibrated now; the
    recipe works with any.
    """
    target, images = choose(runtime, precision), listed(good_images)
    sources = {role: os.fspath(source) for role, source in (networks or {}).items()}
    if expert is not None and expert not in get_args(presets.OwnExpert):
        if not Path(expert).is_file():
            raise RecipeError(f"The expert {os.fspath(expert)!r} is no file. Name map, memory, head or an ONNX file.")
        sources["expert"], expert = os.fspath(expert), None
    head = _trained_head(preset, sources, needed=not images)
    try:
        settings = Settings(
            name=name,
            preset=preset,
            false_reject_rate=false_reject_rate,
            mm_per_px=mm_per_px,
            min_defect_size=min_defect_size,
            fixtured=fixtured,
            rotates=rotates,
            flips=flips,
            checks_off=sorted({checks_off} if isinstance(checks_off, str) else set(checks_off)),  # type: ignore[arg-type]
            zoom=zoom,  # type: ignore[arg-type]
            expert=expert,  # type: ignore[arg-type]
            diffusion_steps=diffusion_steps,
            descriptions=_own_descriptions(descriptions, name),
        )
    except ValidationError as error:
        raise RecipeError(f"{explain(error)}.") from None
    read, notes = _read_references(images, name) if images else ([], [])
    references, sizes = [reference for reference, _ in read], {frame.size_hw for _, frame in read}
    pinned = _pinned(preset, sources)
    ignored = None
    if ignore is not None:
        ignored = encode_png(
            read_mask(ignore, name_of(ignore, "The ignore mask"), sizes.pop() if len(sizes) == 1 else None)
        )
    recipe = Recipe(settings.model_copy(update={"networks": pinned}), tuple(references), head=head, ignored=ignored)
    recipe = concluded(replace(recipe, notes=tuple(notes), change="enrolled"), target)
    for note in recipe.notes:
        warnings.warn(note, EnrolmentWarning, stacklevel=2)
    return recipe


def blank_recipe(preset: str, sources: Mapping[str, str]) -> Recipe:
    """One that names networks and has no images, and is not calibrated."""
    head, networks = _trained_head(preset, sources, needed=False), _pinned(preset, sources)
    settings = Settings(name="part", preset=preset, networks=networks, false_reject_rate=defaults.FALSE_REJECT_RATE)
    return Recipe(settings, (), head=head)


def _pinned(preset: str, sources: Mapping[str, str]) -> dict[str, str]:
    """A head is not among them, since the recipe carries it."""
    named = {role: source for role, source in sources.items() if role != "head" or source == presets.OFF}
    return weights.pin_all(preset, named, ("encoder", "text", "detector", "sam", "upscaler", "expert"))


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


def _own_descriptions(given: str | os.PathLike[str] | Sequence[str], product: str) -> list[str]:
    if not isinstance(given, str | os.PathLike):
        return list(given)
    library = description_files.read(Path(given))
    if not (found := description_files.matching(library, product)):
        raise RecipeError(
            f"{given} has no descriptions for {product!r}; its keys are {list(library)}. "
            "Add a key whose words are all in the product's name, or the key `any`."
        )
    return found


def _read_references(images: Sequence[Image], recipe: str) -> tuple[list[tuple[Reference, frames.Frame]], list[str]]:
    read: list[tuple[Reference, frames.Frame]] = []
    notes: list[str] = []
    for index, image in enumerate(track(images, "Reading good images")):
        name = printable(name_of(image, f"Image {index + 1}"))
        try:
            pages = read_pages(image, name)
        except ImageError as error:
            notes.append(printable(f"Left out: {error}"))
            continue
        for number, page in enumerate(pages, 1):
            called = name if len(pages) == 1 else f"{name} (page {number})"
            read.append((Reference(called, encode_lossless(page)), frames.Frame.of(page)))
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
