from typing import Annotated

import typer

from flawscope.cli.console import say
from flawscope.common.wording import counted


def prune(
    unused_days: Annotated[float, typer.Option(min=0, help="How long an entry must have gone unused.")] = 30,
    engines: Annotated[
        bool, typer.Option("--engines", help="Graphs and plans too. Building them again may need the network.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the entries, and remove nothing.")] = False,
) -> None:
    """Remove cache entries that are no longer used. Recipes, records and trained heads are not touched."""
    from flawscope.io import cache, pruning

    def amount(entries: list[pruning.Entry]) -> str:
        return f"{counted(len(entries), 'cache folder')} ({sum(each.size for each in entries) / 1e6:,.0f} MB)"

    unused = list(pruning.unused(unused_days))
    spared = [each for each in unused if each.is_engine and not engines]
    removed = [each for each in unused if each not in spared and (dry_run or pruning.remove(each))]
    for each in removed:
        print(each.folder)
    say(f"{'Would remove' if dry_run else 'Removed'} {amount(removed)} from {cache.root()}.")
    if spared:
        say(f"--engines would remove another {amount(spared)}.")
