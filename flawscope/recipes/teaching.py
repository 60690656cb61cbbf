"""Teaching a recipe its mistakes, and saying what that changed."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from flawscope.calibration.references import Decoded
from flawscope.errors import ImageError, RecipeError
from flawscope.inspector import Inspector
from flawscope.io.images import Image, encode_png, listed, name_of, printable, read_mask, read_pages
from flawscope.progress import track
from flawscope.recipes.file import Lesson, Recipe, Reference
from flawscope.result import Result
from flawscope.stages import copies, frames

_MOST_REFERENCES = 64  # that are inspected before and after


@dataclass(frozen=True)
class Change:
    """How one of the recipe's images fares."""

    name: str
    role: str  # "enrolled", "good" or "defective"
    new: bool  # taught just now
    before: Result | None  # None where it looked like a fault of the camera
    after: Result | None

    @property
    def was_right(self) -> bool:
        return self._right(self.before)

    @property
    def is_right(self) -> bool:
        return self._right(self.after)

    def _right(self, result: Result | None) -> bool:
        return (result is not None and result.verdict == "pass") != (self.role == "defective")


@dataclass(frozen=True)
class Teaching:
    recipe: Recipe  # the new revision, which is not yet saved
    changes: tuple[Change, ...]
    conflicts: tuple[str, ...]


def teach(
    recipe: Recipe | str | os.PathLike[str],
    *,
    good: Iterable[Image] | Image = (),
    defective: Iterable[Image] | Image = (),
    masks: Iterable[Image] | Image = (),
    runtime: str | None = None,
    precision: str | None = None,
) -> Teaching:
    """Add a lesson for each image. `masks` are white on the defects: one for each defective image, or none.

    `recipe.without_lesson()` takes a lesson back.
    """
    old = recipe if isinstance(recipe, Recipe) else Recipe.load(recipe)
    goods, flawed, painted = listed(good), listed(defective), listed(masks)
    if not goods and not flawed:
        raise RecipeError("There is nothing to teach. Give a good image or a defective one.")
    if painted and len(painted) != len(flawed):
        raise RecipeError(f"There are {len(painted)} masks for {len(flawed)} defective images. Give one each, or none.")
    if not old.good_images and not goods:
        raise RecipeError(f'Recipe "{old.name}" has no good image to tell a defect from. Teach some good ones too.')
    before, lessons = Inspector(old, runtime=runtime, precision=precision), list(old.lessons)
    given = [(image, False, None) for image in goods]
    for image, is_defect, mask in [*given, *((x, True, painted[i] if painted else None) for i, x in enumerate(flawed))]:
        lesson = _lesson(image, is_defect, mask, f"Lesson {len(lessons) + 1}", before)
        if not any(replace(each, name=lesson.name) == lesson for each in lessons):
            lessons.append(lesson)
    new = replace(old, lessons=tuple(lessons))
    after = Inspector(new, runtime=runtime, precision=precision)
    shown: list[Reference] = [*new.references[:: 1 + len(new.references) // _MOST_REFERENCES], *new.lessons]
    changes = [
        Change(each.name, _role(each), each in lessons[len(old.lessons) :], _tried(before, each), _tried(after, each))
        for each in track(shown, "Comparing")
    ]
    return Teaching(new, tuple(changes), tuple(_conflicts(shown, changes, after)))


def _lesson(image: Image, defective: bool, mask: Image | None, otherwise: str, inspector: Inspector) -> Lesson:
    name = printable(name_of(image, otherwise))
    pixels, *more = read_pages(image, name)
    if more:
        raise ImageError(f"{name} has {1 + len(more)} pages. Save the one to teach as a file of its own.")
    metadata = inspector.calibration.metadata
    frames.to_8_bit(pixels, metadata.camera, name, metadata.settings.name)
    if mask is None:
        return Lesson(name, encode_png(pixels), defective)
    painted = read_mask(mask, name_of(mask, f"The mask of {name}"), pixels.shape[:2])
    return Lesson(name, encode_png(pixels), defective, encode_png(painted))


def _role(image: Reference) -> str:
    return ("defective" if image.defective else "good") if isinstance(image, Lesson) else "enrolled"


def _tried(inspector: Inspector, image: Reference) -> Result | None:
    try:
        return inspector.inspect(image.png)
    except ImageError:
        return None


def _conflicts(images: Sequence[Reference], changes: Sequence[Change], inspector: Inspector) -> list[str]:
    """Each lesson that does not hold, with the image of the other kind that is most like it."""
    metadata, told = inspector.calibration.metadata, []
    wrong = [i for i, each in enumerate(changes) if not each.is_right and (each.role != "enrolled" or each.was_right)]
    if not wrong:
        return []
    small = [
        copies.thumbnail(each.pixels)
        for each in Decoded(images, metadata.camera, metadata.preset, metadata.settings.name)
    ]
    for i in wrong:
        flawed = changes[i].role == "defective"
        rivals = [j for j, each in enumerate(changes) if (each.role == "defective") != flawed]
        fault = f"{changes[i].name} is defective, but passes" if flawed else f"{changes[i].name} is good, but fails"
        if not rivals:
            told.append(f"{fault}. Teach more good images like it.")
            continue
        rival = changes[min(rivals, key=lambda j: float(np.square(small[j] - small[i]).mean()))]
        how = "enrolled as good" if rival.role == "enrolled" else f"taught as {rival.role}"
        told.append(
            f"{fault}: it conflicts with {rival.name}, {how}. Take one of them back, or give the defect a mask."
        )
    return told
