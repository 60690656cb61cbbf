"""Teaching a recipe its mistakes. A lesson that would do harm, or that conflicts, is refused."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from flawscope.calibration.artifact import Metadata
from flawscope.checks import PRESENCE
from flawscope.common.wording import counted
from flawscope.errors import ImageError, RecipeError
from flawscope.inspector import Inspector
from flawscope.io.images import Image, encode_lossless, encode_png, listed, name_of, printable, read_mask, read_pages
from flawscope.progress import track
from flawscope.recipes.conclusions import concluded
from flawscope.recipes.recipe import Lesson, Recipe, Reference
from flawscope.result import Result
from flawscope.stages import copies, frames, verdict

_MOST_REFERENCES = 64  # that are inspected before and after
_ANOTHER_THING = 2 * verdict.REVIEW  # A frame that scores this on presence shows no part, or another product.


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
        return _is_right(self.before, self.role == "defective")

    @property
    def is_right(self) -> bool:
        return _is_right(self.after, self.role == "defective")


@dataclass(frozen=True)
class Teaching:
    recipe: Recipe  # the new revision, which is not yet saved. It lacks the lessons that were refused.
    changes: tuple[Change, ...]
    conflicts: tuple[str, ...]  # why each of those was


def teach(
    recipe: Recipe | str | os.PathLike[str],
    *,
    good: Iterable[Image] | Image = (),
    defective: Iterable[Image] | Image = (),
    masks: Iterable[Image] | Image = (),
    kind: str = "",
    runtime: str | None = None,
    precision: str | None = None,
) -> Teaching:
    """Add a lesson for each image. `masks` are white on the defects: one for each defective image, or none.

    Defects like these are then called by their `kind`. `recipe.without_lesson()` takes a lesson back.
    """
    old = recipe if isinstance(recipe, Recipe) else Recipe.load(recipe)
    goods, flawed, painted = listed(good), listed(defective), listed(masks)
    if not goods and not flawed:
        raise RecipeError("There is nothing to teach. Give a good image or a defective one.")
    if painted and len(painted) != len(flawed):
        raise RecipeError(f"There are {len(painted)} masks for {len(flawed)} defective images. Give one each, or none.")
    if not old.good_images and not goods:
        raise RecipeError(f'Recipe "{old.name}" has no good image to tell a defect from. Teach some good ones too.')
    before, offered = Inspector(old, runtime=runtime, precision=precision), list[Lesson]()
    given = [(image, False, None) for image in goods]
    for image, is_defect, mask in [*given, *((x, True, painted[i] if painted else None) for i, x in enumerate(flawed))]:
        otherwise = f"Lesson {len(old.lessons) + len(offered) + 1}"
        lesson = lesson_of(image, is_defect, mask, kind * is_defect, otherwise, before.calibration.metadata)
        if not any(replace(each, name=lesson.name) == lesson for each in (*old.lessons, *offered)):
            offered.append(lesson)

    enrolled = [each for each in old.good_images if not isinstance(each, Lesson)]
    shown = [
        *enrolled[:: 1 + len(enrolled) // _MOST_REFERENCES],
        *(each for each in old.lessons if not each.sample),
        *offered,
    ]
    was = {each: _tried(before, each) for each in track(shown, "Inspecting")}
    refused = {each: cause for each in offered if not each.defective and (cause := harm(each, before))}
    while True:
        taken = tuple(each for each in offered if each not in refused)
        new = old.changed(f"taught {counted(len(taken), 'lesson')}", lessons=old.lessons + taken)
        after = Inspector(new, runtime=runtime, precision=precision)
        now = {each: _tried(after, each) for each in track(shown, "Comparing")}
        wanted = [each for each in shown if each in taken or (each not in offered and _holds(was[each], each))]
        if not taken or not (wrong := [each for each in wanted if not _holds(now[each], each)]):
            break
        refused |= _conflicts(wrong, wanted, taken, after.calibration.metadata)
    changes = (Change(each.name, _role(each), each in offered, was[each], now[each]) for each in shown)
    causes = (f"{each.name} is refused: {cause}" for each, cause in refused.items())
    return Teaching(concluded(new, after.target) if taken else old, tuple(changes), tuple(causes))


def lesson_of(
    image: Image, defective: bool, mask: Image | None, kind: str, otherwise: str, metadata: Metadata
) -> Lesson:
    name = printable(name_of(image, otherwise))
    pixels, *more = read_pages(image, name)
    if more:
        raise ImageError(f"{name} has {1 + len(more)} pages. Save the one to teach as a file of its own.")
    frames.to_8_bit(pixels, metadata.camera, name, metadata.settings.name)
    painted = (
        None if mask is None else encode_png(read_mask(mask, name_of(mask, f"The mask of {name}"), pixels.shape[:2]))
    )
    return Lesson(name, encode_lossless(pixels), defective, painted, printable(kind))


def harm(lesson: Lesson, inspector: Inspector) -> str | None:
    """Why an image must not be learned as good, whatever else is taught."""
    try:
        result = inspector.inspect_pages([lesson.pixels()], "it")
    except ImageError as error:
        return f"{error} No such frame can be taught as good."
    if result.check_scores.get(PRESENCE, 0) >= _ANOTHER_THING:
        return (
            "it shows no part, only some of one, or another product, and such frames would pass from then on. "
            "If it is another variant, enroll it with its like."
        )
    return None


def _role(image: Reference) -> str:
    return ("defective" if image.defective else "good") if isinstance(image, Lesson) else "enrolled"


def _is_right(result: Result | None, defective: bool) -> bool:
    return (result is not None and result.verdict == "pass") != defective


def _holds(result: Result | None, image: Reference) -> bool:
    return _is_right(result, _role(image) == "defective")


def _tried(inspector: Inspector, image: Reference) -> Result | None:
    try:
        return inspector.inspect(image.png)
    except ImageError:
        return None


def _conflicts(
    wrong: Sequence[Reference], images: Sequence[Reference], taken: Sequence[Lesson], metadata: Metadata
) -> dict[Lesson, str]:
    """For each image that is judged wrongly: itself if it is new, or else the new lesson that is most like it."""
    small = {each: copies.thumbnail(frames.scaled(each.pixels(), metadata.camera)) for each in images}
    told: dict[Lesson, str] = {}
    for image in [each for each in wrong if each in taken] or wrong:
        flawed = _role(image) == "defective"
        among: Sequence[Reference] = images if image in taken else taken
        rivals = [each for each in among if (_role(each) == "defective") != flawed] or among
        rival = min(rivals, key=lambda each: float(np.square(small[each] - small[image]).mean()))
        if isinstance(image, Lesson) and image in taken:
            how = "enrolled as good" if _role(rival) == "enrolled" else f"taught as {_role(rival)}"
            remedy = "Take one of them back, or give the defect a mask."
            cause = f"it conflicts with {rival.name}, {how}. {remedy}" if flawed or _role(rival) == "defective" else ""
            told[image] = cause or "it would still fail. Enroll more good images like it."
        elif isinstance(rival, Lesson):
            told[rival] = f"it conflicts with {image.name}, which would then {'pass' if flawed else 'fail'}."
    return told
