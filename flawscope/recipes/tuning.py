"""Tuning a recipe on a labelled sample of parts."""

import os
from dataclasses import replace
from pathlib import Path

from flawscope.calibration.references import digest_of
from flawscope.errors import DatasetError, ImageError, RecipeError
from flawscope.evaluation.datasets import trial_samples
from flawscope.io.images import read_pages
from flawscope.progress import track
from flawscope.recipes import effects, labels, settings
from flawscope.recipes.effects import Examiner, Proposal
from flawscope.recipes.recipe import Lesson, Recipe, Reference


def tune(
    recipe: Recipe | str | os.PathLike[str],
    folder: str | os.PathLike[str],
    *,
    false_reject_rate: float | None = None,
    escape_rate: float | None = None,
    check: str | os.PathLike[str] | None = None,
    runtime: str | None = None,
    precision: str | None = None,
) -> Proposal:
    """Learn from the `good` and `bad` parts in `folder`, and place the threshold anew, for one of the two rates.

    The good ones join the enrolled images, and the defective ones become lessons. `check` is another such folder, on
    which the change is only measured.
    """
    old = recipe if isinstance(recipe, Recipe) else Recipe.load(recipe)
    rates = {"false_reject_rate": false_reject_rate, "escape_rate": escape_rate}
    wanted = settings.with_settings(old, {"threshold": None} | {name: x for name, x in rates.items() if x is not None})
    samples, apart = trial_samples(Path(folder)), trial_samples(Path(check)) if check else []
    before, refused, offered = Examiner.of(old, runtime, precision), list[str](), dict[str, list[Lesson]]()
    for sample in track(samples, "Reading labelled parts"):
        try:
            truth = sample.truth(read_pages(sample.image, sample.image.name)[0].shape[:2]) if sample.masks else None
            mask = truth if truth is not None and truth.any() and not truth.all() else None
            for lesson in labels.lessons_of(sample.image, sample.defective, mask, sample.own_kind, "", before):
                offered.setdefault(digest_of(lesson.pixels()), []).append(replace(lesson, sample=True))
        except ImageError as error:
            refused.append(f"{sample.image} is left out: {error}")
    references, lessons = list(old.references), list(old.lessons)
    for digest, (lesson, *twins) in track(list(offered.items()), "Inspecting"):
        own = before.left_out.get(digest)
        earlier = [x for x in (*old.references, *old.lessons) if x.sha256 == (own.sha256 if own else lesson.sha256)]
        if cause := _conflict(lesson, twins, earlier) or (
            not (lesson.defective or own) and labels.harm(lesson, before)
        ):
            refused.append(f"{lesson.name} is refused: {cause}")
        elif lesson.defective:
            references = [replace(x, ruling="defective") if x in earlier else x for x in references]
            lessons = [each for each in lessons if each not in earlier]
            lessons.append(lesson)
        elif not earlier:
            references.append(Reference(lesson.name, lesson.png))
    if not offered:
        raise DatasetError(f"No image in {folder} could be used. {refused[0]}")
    added = f"{len(references) - len(old.references)} good and {len(lessons) - len(old.lessons)} defective parts"
    new = old.changed(f"tuned on {added}", settings=wanted.settings, references=(*references,), lessons=(*lessons,))
    if not new.good_images:
        raise RecipeError(f'Recipe "{old.name}" has no good image to tell a defect from. Put some into {folder}/good.')
    if escape_rate:
        settings.require_sample(new)
    return effects.propose(before, Examiner.of(new, runtime, precision), apart, conflicts=refused)


def _conflict(lesson: Lesson, twins: list[Lesson], earlier: list[Reference]) -> str | None:
    """An enrolled image that is now labelled defective is no conflict: nobody had looked at it."""
    if twin := next((each for each in twins if each.defective != lesson.defective), None):
        return f"{twin.name} is the same image, with the other label. Remove one of them."
    for each in earlier:
        label = each.defective if isinstance(each, Lesson) else each.ruling and each.ruling == "defective"
        if label is not None and label != lesson.defective:
            return f"the recipe holds it as {each.name}, with the other label. Take that back first."
    return None
