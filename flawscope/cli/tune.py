from pathlib import Path
from typing import Annotated

import typer

import flawscope
from flawscope.cli import changes, options


def tune(
    recipe: Annotated[Path, typer.Argument(help="It is replaced by its next revision.")],
    folder: Annotated[Path, typer.Argument(help="Labelled parts: good/, and bad/ or bad/KIND/, and perhaps masks/.")],
    false_reject_rate: options.NewFalseRejectRate = None,
    escape_rate: options.EscapeRate = None,
    check: options.Check = None,
    out: options.ChangePage = None,
    dry_run: options.DryRun = False,
    why: options.Why = "",
    who: options.Who = None,
    runtime: options.Runtime = None,
    precision: options.Precision = None,
) -> None:
    """Learn from labelled parts, and place the threshold by cross-validation. Exit status: 1 if one is refused."""
    from flawscope.recipes import store

    with store.changing(recipe) as old:
        rates = {"false_reject_rate": false_reject_rate, "escape_rate": escape_rate}
        tuned = flawscope.tune(old, folder, **rates, check=check, runtime=runtime, precision=precision)
        if not dry_run:
            tuned.recipe.save(recipe, why=why, who=who)
    changes.tell(old, tuned, recipe, out, trade_off=True)
    changes.saved(old, old if dry_run else tuned.recipe, recipe)
    raise typer.Exit(int(bool(tuned.conflicts)))
