"""Telling the user what a change to a recipe does."""

from pathlib import Path
from typing import TYPE_CHECKING

from flawscope.cli.console import print_table, say
from flawscope.common.wording import shown_score

if TYPE_CHECKING:
    from flawscope.recipes.effects import Judged, Proposal
    from flawscope.recipes.recipe import Recipe

_LISTED = 10


def tell(old: "Recipe", proposal: "Proposal", path: Path, out: Path | None = None, *, trade_off: bool = False) -> None:
    from flawscope.reports.change import write_page

    def short(judged: "Judged") -> str:
        return (
            judged.verdict if judged.score is None else f"{judged.verdict} {shown_score(judged.score, judged.review)}"
        )

    moved = [each for each in proposal.changes if not each.new and each.was_right != each.is_right]
    moved.sort(key=lambda each: each.is_right)
    for change in (*(each for each in proposal.changes if each.new), *moved[:_LISTED]):
        say(f"{change.name} ({change.role}): {short(change.before)} -> {short(change.after)}")
    if moved[_LISTED:]:
        say(f"{len(moved) - _LISTED} more changed sides.")
    for apart, which in ((False, "The recipe's images, each left out in turn"), (True, "The folder to check on")):
        before, after = (vars(each) for each in proposal.errors(apart=apart))
        rates = [f"{x.replace('_', ' ')} {before[x].errors} -> {after[x]}" for x in after if after[x].parts]
        if rates:
            say(f"{which}: {', '.join(rates)}.")
    if not proposal.left_out(apart=True):
        say("To measure the change on other parts, give --check a folder with good/ and bad/ in it.")
    if trade_off and proposal.left_out():
        rows = (
            [f"{level:g}{' (now)' * (level == proposal.threshold)}", *(x.with_bounds() for x in vars(errors).values())]
            for level, errors in proposal.trade_off().items()
        )
        print_table(["threshold", "false rejects (share; 95% bounds)", "escapes"], rows)
    for line in (*(note for note in proposal.recipe.notes if note not in old.notes), *proposal.conflicts):
        say(line, "yellow")
    if proposal.recipe.revision != old.revision:
        write_page(old, proposal, out := out or path.with_suffix(".change.html"))
        say(f"Pictures and charts: {out.resolve()}")


def saved(old: "Recipe", new: "Recipe", path: Path) -> None:
    was = "unchanged" if new.revision == old.revision else f"was {old.revision}"
    say(f'"{new.name}": {path} (revision {new.revision}, {was})')
