"""Overruling enrolment on which of a recipe's images show good parts."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from flawscope.errors import RecipeError
from flawscope.recipes.conclusions import concluded
from flawscope.recipes.recipe import Recipe, Reference, Ruling
from flawscope.runtimes.target import on_first_working

Named = Reference | str | int


def overrule(
    recipe: Recipe,
    *,
    good: Sequence[Named] = (),
    defective: Sequence[Named] = (),
    runtime: str | None = None,
    precision: str | None = None,
) -> Recipe:
    """The next revision, which learns from the `good` images and never from the `defective` ones.

    Each is one of `recipe.suspects` or `recipe.references`, its name, or a suspect's number from 1.
    """
    kept, dropped = ({_found(recipe, each).sha256 for each in named} for named in (good, defective))
    if kept & dropped:
        raise RecipeError("One image is named both as good and as defective. Choose one.")
    rulings: dict[str, Ruling] = {**dict.fromkeys(kept, "good"), **dict.fromkeys(dropped, "defective")}
    references = tuple(replace(each, ruling=rulings.get(each.sha256, each.ruling)) for each in recipe.references)
    new = recipe.changed(f"ruled {len(kept)} good and {len(dropped)} defective", references=references)
    if recipe.good_images and not new.good_images:
        raise RecipeError(f'That would leave "{recipe.name}" no good image. Enroll again.')
    return on_first_working(partial(concluded, new), runtime, precision)


def _found(recipe: Recipe, named: Named) -> Reference:
    if isinstance(named, Reference):
        matches = [each for each in recipe.references if each.sha256 == named.sha256][:1]
    else:
        matches = [each for each in recipe.suspects if each.name == named]
        matches = matches or [each for each in recipe.references if each.name == named]
        matches = matches or [each for i, each in enumerate(recipe.suspects, 1) if str(i) == str(named)]
    if len({each.sha256 for each in matches}) != 1:
        raise RecipeError(
            f'{named!r} names no single image of "{recipe.name}". Give a name or a number from `flawscope suspects`.'
        )
    return matches[0]
