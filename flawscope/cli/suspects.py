from pathlib import Path
from typing import Annotated

import typer

import flawscope
from flawscope.cli import changes, options
from flawscope.cli.console import say
from flawscope.common.wording import counted


def suspects(
    recipe: Annotated[Path, typer.Argument(help="A file made by `flawscope enroll`.")],
    good: Annotated[list[str] | None, typer.Option(help="A suspect that is a good part, by name or number.")] = None,
    defective: Annotated[list[str] | None, typer.Option(help="An enrolled image that is a defective part.")] = None,
    out: Annotated[Path | None, options.page("A page for their pictures.", "NAME.suspects.html")] = None,
    why: options.Why = "",
    who: options.Who = None,
    runtime: options.Runtime = None,
    precision: options.Precision = None,
) -> None:
    """Show the enrolled images that were set aside as defective, and overrule that."""
    from flawscope.recipes import store

    with store.changing(recipe) as old:
        new = flawscope.overrule(old, good=good or (), defective=defective or (), runtime=runtime, precision=precision)
        if new.revision != old.revision:
            new.save(recipe, why=why, who=who)
    if new.revision != old.revision:
        changes.tell(old, flawscope.compare(old, new, runtime=runtime, precision=precision), recipe)
        changes.saved(old, new, recipe)
    for number, each in enumerate(new.suspects, 1):
        say(f"{number:3}  {each.name}: {each.score:.2f}, {', '.join(each.reasons)}")
    show(new, recipe, out, runtime=runtime, precision=precision)
    if not new.suspects:
        say(f'"{new.name}" has no suspects.')


def show(recipe: "flawscope.Recipe", path: Path, out: Path | None = None, **engine: str | None) -> None:
    if recipe.suspects:
        from flawscope.recipes.effects import Examiner
        from flawscope.reports.suspects import write_page

        write_page(Examiner.of(recipe, **engine), out := out or path.with_suffix(".suspects.html"))
        say(f"Pictures of {counted(len(recipe.suspects), 'suspect')}, worst first: {out.resolve()}", "yellow")
