"""Teaching a recipe its mistakes. A lesson that would do harm, or that conflicts, is refused."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from flawscope.calibration.artifact import Metadata
from flawscope.common.wording import counted
from flawscope.errors import RecipeError
from flawscope.evaluation.datasets import trial_samples
from flawscope.io.images import Image, listed
from flawscope.progress import track
from flawscope.recipes import effects, labels
from flawscope.recipes.effects import Change, Examiner, Proposal, is_right, role_of
from flawscope.recipes.recipe import Lesson, Recipe, Reference
from flawscope.stages import copies, frames

_MOST_RIVALS = 64  # enrolled images that a conflict is looked for among


def teach(
    recipe: Recipe | str | os.PathLike[str],
    *,
    good: Iterable[Image] | Image = (),
    defective: Iterable[Image] | Image = (),
    masks: Iterable[Image] | Image = (),
    kind: str = "",
    check: str | os.PathLike[str] | None = None,
    runtime: str | None = None,
    precision: str | None = None,
) -> Proposal:
    """Add a lesson for each image. `masks` are white on the defects: one for each defective image, or none.

    Defects like these are then called by their `kind`. `recipe.without_lesson()` takes a lesson back. `check` is a
    labelled folder, on which the change is only measured.
    """
    old = recipe if isinstance(recipe, Recipe) else Recipe.load(recipe)
    goods, flawed, painted = listed(good), listed(defective), listed(masks)
    if not goods and not flawed:
        raise RecipeError("There is nothing to teach. Give a good image or a defective one.")
    if painted and len(painted) != len(flawed):
        raise RecipeError(f"There are {len(painted)} masks for {len(flawed)} defective images. Give one each, or none.")
    if not old.good_images and not goods:
        raise RecipeError(f'Recipe "{old.name}" has no good image to tell a defect from. Teach some good ones too.')
    apart = trial_samples(Path(check)) if check else []
    before, offered = Examiner.of(old, runtime, precision), list[Lesson]()
    given = [(image, False, None) for image in goods]
    for image, is_defect, mask in [*given, *((x, True, painted[i] if painted else None) for i, x in enumerate(flawed))]:
        otherwise = f"Lesson {len(old.lessons) + len(offered) + 1}"
        for lesson in labels.lessons_of(image, is_defect, mask, kind, otherwise, before):
            offered += [] if labels.is_among(lesson, (*old.lessons, *offered)) else [lesson]

    # What held must go on holding. So that a good lesson cannot undo a labelled sample, those count too.
    earlier = [each for each in old.lessons if goods or not each.sample]
    held = [each for each in track(earlier, "Inspecting") if _holds(each, before)]
    enrolled = [each for each in old.good_images if not isinstance(each, Lesson)]
    rivals = enrolled[:: 1 + len(enrolled) // _MOST_RIVALS]
    refused = {each: cause for each in offered if not each.defective and (cause := labels.harm(each, before))}
    refused |= _twins(offered, enrolled)
    while True:
        taken = tuple(each for each in offered if each not in refused)
        new = old.changed(f"taught {counted(len(taken), 'lesson')}", lessons=old.lessons + taken) if taken else old
        after = Examiner.of(new, runtime, precision) if taken else before
        if not (wrong := [each for each in track([*held, *taken], "Inspecting") if not _holds(each, after)]):
            break
        refused |= _conflicts(wrong, [*rivals, *held, *taken], taken, after.inspector.calibration.metadata)
    shown = [Change(x.name, role_of(x), before.as_it_is(x), after.as_it_is(x), new=True, image=x) for x in offered]
    causes = [f"{each.name} is refused: {cause}" for each, cause in refused.items()]
    return effects.propose(before, after, apart, shown, causes)


def _holds(lesson: Lesson, examiner: Examiner) -> bool:
    return is_right(examiner.as_it_is(lesson), role_of(lesson))


def _twins(offered: Sequence[Lesson], enrolled: Sequence[Reference]) -> dict[Lesson, str]:
    names = {each.sha256: each.name for each in enrolled}
    remedy = "Rule that one defective with `flawscope suspects` first."
    same = [each for each in offered if each.defective and each.sha256 in names]
    return {each: f"it conflicts with {names[each.sha256]}, enrolled as good. {remedy}" for each in same}


def _conflicts(
    wrong: Sequence[Reference], images: Sequence[Reference], taken: Sequence[Lesson], metadata: Metadata
) -> dict[Lesson, str]:
    """For each image that is judged wrongly: itself if it is new, or else the new lesson that is most like it."""
    small = {each: copies.thumbnail(frames.scaled(each.pixels(), metadata.camera)) for each in images}
    told: dict[Lesson, str] = {}
    for image in [each for each in wrong if each in taken] or wrong:
        flawed = role_of(image) == "defective"
        among: Sequence[Reference] = images if image in taken else taken
        rivals = [each for each in among if (role_of(each) == "defective") != flawed] or among
        rival = min(rivals, key=lambda each: float(np.square(small[each] - small[image]).mean()))
        # Between two new lessons, the one that would let a defect pass gives way.
        if isinstance(image, Lesson) and image in taken and not (flawed and rival in taken):
            how = "enrolled as good" if role_of(rival) == "enrolled" else f"taught as {role_of(rival)}"
            remedy = "Take one of them back, or give the defect a mask."
            cause = (
                f"it conflicts with {rival.name}, {how}. {remedy}" if flawed or role_of(rival) == "defective" else ""
            )
            told[image] = cause or "it would still fail. Enroll more good images like it."
        elif isinstance(rival, Lesson):
            told[rival] = f"it conflicts with {image.name}, which would then {'pass' if flawed else 'fail'}."
    return told
