from pathlib import Path
from typing import Annotated

import typer

import flawscope
from flawscope.cli import changes, options
from flawscope.cli.console import say
from flawscope.common.wording import counted


def teach(
    recipe: Annotated[Path, typer.Argument(help="It is replaced by its next revision.")],
    good: Annotated[list[Path] | None, typer.Option(help="A good part that did not pass, or a folder.")] = None,
    defective: Annotated[list[Path] | None, typer.Option(help="A defective part that passed, or a folder.")] = None,
    mask: Annotated[list[Path] | None, typer.Option(help="White on the defect. One for each --defective.")] = None,
    good_part: Annotated[list[str] | None, typer.Option(help="As --good, by its part id in the records.")] = None,
    defective_part: Annotated[list[str] | None, typer.Option(help="As --defective, likewise.")] = None,
    records: options.Records = None,
    kind: Annotated[str, typer.Option(help="What to call defects like these.")] = "",
    undo: Annotated[bool, typer.Option("--undo", help="Take the last lesson back.")] = False,
    forget: Annotated[int | None, typer.Option(help="Take the lesson of this number back.")] = None,
    check: options.Check = None,
    out: options.ChangePage = None,
    dry_run: options.DryRun = False,
    why: options.Why = "",
    who: options.Who = None,
    runtime: options.Runtime = None,
    precision: options.Precision = None,
) -> None:
    """Teach a recipe its mistakes. With no option, list its lessons. Exit status: 1 if one is refused."""
    from flawscope.monitoring.records import kept_image, usual_folder
    from flawscope.recipes import store

    teaches, takes_back = bool(good or defective or mask or good_part or defective_part), undo or forget is not None
    if teaches + undo + (forget is not None) > 1:
        raise typer.BadParameter("Teach, or take one lesson back, but not both at once.")
    if not (teaches or takes_back):
        _list(flawscope.Recipe.load(recipe))
        return
    good, defective = (
        [*(files or ()), *(kept_image(records or usual_folder(), part_id, recipe.stem) for part_id in ids or ())]
        for files, ids in ((good, good_part), (defective, defective_part))
    )
    with store.changing(recipe) as old:
        if takes_back:
            taught = flawscope.compare(
                old, old.without_lesson(forget), check=check, runtime=runtime, precision=precision
            )
        else:
            given = {"good": good, "defective": defective, "masks": mask or []}
            taught = flawscope.teach(old, **given, kind=kind, check=check, runtime=runtime, precision=precision)
        if not dry_run:
            taught.recipe.save(recipe, why=why, who=who)
    changes.tell(old, taught, recipe, out)
    changes.saved(old, old if dry_run else taught.recipe, recipe)
    raise typer.Exit(int(bool(taught.conflicts)))


def _list(recipe: "flawscope.Recipe") -> None:
    for number, lesson in enumerate(recipe.lessons, 1):
        label = ("defective, with a mask" if lesson.mask else "defective") if lesson.defective else "good"
        say(f"{number:3}  {lesson.name}: {label}{f' ({lesson.kind})' if lesson.kind else ''}")
    say(f'"{recipe.name}" has {counted(len(recipe.lessons), "lesson")} (revision {recipe.revision}).')
