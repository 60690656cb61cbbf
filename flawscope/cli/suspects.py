from pathlib import Path
from typing import Annotated

import typer

import flawscope
from flawscope.cli import options
from flawscope.cli.console import say
from flawscope.common.wording import counted


def suspects(
    recipe: Annotated[Path, typer.Argument(help="A file made by `flawscope enroll`.")],
    good: Annotated[list[str] | None, typer.Option(help="A suspect that is a good part, by name or number.")] = None,
    defective: Annotated[list[str] | None, typer.Option(help="An enrolled image that is a defective part.")] = None,
    out: Annotated[
        Path | None, typer.Option(help="A page for their pictures.", show_default="NAME.suspects.html")
    ] = None,
    why: options.Why = "",
    runtime: options.Runtime = None,
    precision: options.Precision = None,
) -> None:
    """Show the enrolled images that were set aside as defective, and overrule that."""
    from flawscope.recipes import store

    with store.changing(recipe) as old:
        new = flawscope.overrule(old, good=good or (), defective=defective or (), runtime=runtime, precision=precision)
        if new.revision != old.revision:
            new.save(recipe, why=why)
            say(f'"{new.name}": {recipe} (revision {new.revision}, was {old.revision})')
    for number, each in enumerate(new.suspects, 1):
        say(f"{number:3}  {each.name}: {each.score:.2f}, {', '.join(each.reasons)}")
    show(new, recipe, out, runtime=runtime, precision=precision)
    if not new.suspects:
        say(f'"{new.name}" has no suspects.')


def show(recipe: "flawscope.Recipe", path: Path, out: Path | None = None, **engine: str | None) -> None:
    if recipe.suspects:
        from flawscope.reports.suspects import write_page

        write_page(
            recipe,
            flawscope.Inspector(recipe, runtime=engine["runtime"], precision=engine["precision"]),
            out := out or path.with_suffix(".suspects.html"),
        )
        say(f"Pictures of {counted(len(recipe.suspects), 'suspect')}, worst first: {out.resolve()}", "yellow")
