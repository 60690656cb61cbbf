from pathlib import Path
from typing import Annotated

import typer

import flawscope
from flawscope.cli import changes, options
from flawscope.cli.console import plain, say


def revisions(
    recipe: Annotated[Path, typer.Argument(help="A file made by `flawscope enroll`.")],
    restore: Annotated[str | None, typer.Option(metavar="REVISION", help="Make this the current one again.")] = None,
    compare: Annotated[
        list[str] | None, typer.Option(metavar="REVISION", help="With the current one; or give it twice.")
    ] = None,
    check: options.Check = None,
    out: options.ChangePage = None,
    as_json: options.Json = False,
    why: options.Why = "",
    who: options.Who = None,
    runtime: options.Runtime = None,
    precision: options.Precision = None,
) -> None:
    """List a recipe's revisions, with who made each, when and why. Compare two, or restore one."""
    from flawscope.recipes import revising

    if (restore is not None and compare) or len(compare or ()) > 2:
        raise typer.BadParameter("Restore one revision, or compare two, but not both at once.")
    if restore is not None:
        old, new = flawscope.Recipe.load(recipe), flawscope.restore(recipe, restore, why=why, who=who)
        changes.saved(old, new, recipe)
    elif compare:
        old, new = (flawscope.Recipe.load(recipe, each) for each in [*compare, None][:2])
    else:
        for each in flawscope.revisions(recipe):
            when = f"{each.time.astimezone():%Y-%m-%d %H:%M:%S}" if each.time else "-"
            line = "  ".join([each.revision, when, each.who or "-", " ".join(each.why.split())])
            print(each.model_dump_json(exclude={"contents_sha256"}) if as_json else plain(line))
        return
    for line in revising.differences(old, new) or ["They are the same."]:
        say(line)
    changes.tell(old, flawscope.compare(old, new, check=check, runtime=runtime, precision=precision), recipe, out)
