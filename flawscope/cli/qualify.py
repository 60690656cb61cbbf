from pathlib import Path
from typing import Annotated

import typer

import flawscope
from flawscope import defaults
from flawscope.cli import options
from flawscope.cli.console import say


def qualify(
    recipe: Annotated[Path, typer.Argument(help="A file made by `flawscope enroll`. It is not changed.")],
    folder: Annotated[
        Path | None, typer.Argument(help="Labelled parts: good/ and bad/. Else, only drawn flaws.")
    ] = None,
    out: Annotated[Path, typer.Option(help="A folder for the page.")] = Path("qualification"),
    max_escapes: Annotated[float, typer.Option(help="The limit: 0.02 is 2%.")] = defaults.MAX_ESCAPES,
    max_false_rejects: Annotated[float, typer.Option(help="Likewise.")] = defaults.MAX_FALSE_REJECTS,
    confidence: Annotated[float, typer.Option(help="Of the bounds.")] = defaults.CONFIDENCE,
    runtime: options.Runtime = None,
    precision: options.Precision = None,
) -> None:
    """Write a page to sign a recipe off on. Exit status: 1 if it misses its limits, 2 if an image cannot be judged."""
    from flawscope.qualification.detection import CONTRASTS
    from flawscope.reports.qualification import PAGE, write_page

    limits = {"max_escapes": max_escapes, "max_false_rejects": max_false_rejects, "confidence": confidence}
    study = flawscope.qualify(recipe, folder, **limits, runtime=runtime, precision=precision)
    write_page(study, out / PAGE)
    for line in study.left_out:
        say(f"Does not count: {line}", "yellow")
    for figure in (study.escapes, study.false_rejects):
        say(f"{figure.name.capitalize()}: {figure}")
    for contrast in CONTRASTS if study.drawn else ():
        least = study.drawn and study.drawn.everywhere(contrast)
        where = f"from {least} px" if least else "at no size"
        say(f"Drawn spots of {contrast:.0%} contrast: caught everywhere {where}.")
    say(f"{study.outcome}. The page to sign: {(out / PAGE).resolve()}", "" if study.met else "red")
    raise typer.Exit(1 if not study.met else 2 * bool(study.errors))
