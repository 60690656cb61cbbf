from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import flawscope
from flawscope.cli import options
from flawscope.cli.console import say
from flawscope.common.wording import counted, shown_score

if TYPE_CHECKING:
    from flawscope.recipes.teaching import Teaching


def teach(
    recipe: Annotated[Path, typer.Argument(help="It is replaced by its next revision.")],
    good: Annotated[list[Path] | None, typer.Option(help="A good part that did not pass, or a folder.")] = None,
    defective: Annotated[list[Path] | None, typer.Option(help="A defective part that passed, or a folder.")] = None,
    mask: Annotated[list[Path] | None, typer.Option(help="White on the defect. One for each --defective.")] = None,
    kind: Annotated[str, typer.Option(help="What to call defects like these.")] = "",
    undo: Annotated[bool, typer.Option("--undo", help="Take the last lesson back.")] = False,
    forget: Annotated[int | None, typer.Option(help="Take the lesson of this number back.")] = None,
    why: options.Why = "",
    runtime: options.Runtime = None,
    precision: options.Precision = None,
) -> None:
    """Teach a recipe its mistakes. With no option, list its lessons. Exit status: 1 if one is refused."""
    from flawscope.recipes import store

    if bool(good or defective or mask) + undo + (forget is not None) > 1:
        raise typer.BadParameter("Teach, or take one lesson back, but not both at once.")
    if not (good or defective or mask or undo or forget is not None):
        _list(flawscope.Recipe.load(recipe))
        return
    taught = None
    with store.changing(recipe) as old:
        if undo or forget is not None:
            new = old.without_lesson(forget)
        else:
            given = {"good": good or (), "defective": defective or (), "masks": mask or ()}
            taught = flawscope.teach(old, **given, kind=kind, runtime=runtime, precision=precision)
            new = taught.recipe
            _tell(taught)
        new.save(recipe, why=why)
    held = counted(len(new.lessons), "lesson")
    say(f'"{new.name}" has {held}: {recipe} (revision {new.revision}, was {old.revision})')
    raise typer.Exit(int(bool(taught and taught.conflicts)))


def _list(recipe: "flawscope.Recipe") -> None:
    for number, lesson in enumerate(recipe.lessons, 1):
        kind = ("defective, with a mask" if lesson.mask else "defective") if lesson.defective else "good"
        say(f"{number:3}  {lesson.name}: {kind}")
    say(f'"{recipe.name}" has {counted(len(recipe.lessons), "lesson")} (revision {recipe.revision}).')


def _tell(taught: "Teaching") -> None:
    def short(result: "flawscope.Result | None") -> str:
        return f"{result.verdict} {shown_score(result.score, result.review_threshold)}" if result else "error"

    others = [change for change in taught.changes if not change.new]
    moved = [change for change in others if change.was_right != change.is_right]
    for change in (*(each for each in taught.changes if each.new), *moved):
        centre = change.after.defects[0].centre if change.after and change.after.defects else None
        where = f", at {centre[0]:.0f}, {centre[1]:.0f}" if centre else ""
        say(f"{change.name} ({change.role}): {short(change.before)} -> {short(change.after)}{where}")
    shifts = [each.after.score - each.before.score for each in others if each.before and each.after]
    if shifts:
        spread = f"scores moved by {min(shifts):+.2f} to {max(shifts):+.2f}"
        say(f"Of the recipe's {len(others)} other images, {len(moved)} changed sides; their {spread}.")
    for conflict in taught.conflicts:
        say(conflict, "yellow")
