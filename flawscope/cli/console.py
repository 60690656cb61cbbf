"""Messages for people. They go to standard error, and users' text is never read as markup."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from flawscope.common.wording import failed_zones, shown_score

VERDICT_STYLES = {"pass": "green", "review": "yellow", "reject": "red", "error": "magenta"}
_OUT = Console(soft_wrap=True)


def plain(text: str, style: str = "") -> Text:
    """A file name may hold control characters, which a terminal would obey."""
    return Text("".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text), style)


def say(message: str, style: str = "") -> None:
    Console(stderr=True, soft_wrap=True).print(plain(message, style))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Names, and then figures, on standard output."""
    table = Table(headings[0], box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading in headings[1:]:
        table.add_column(heading, justify="right")
    for row in rows:
        table.add_row(*map(plain, row))
    console = Console()
    console.width = max(console.width, 120)  # A narrower table would cut figures short.
    console.print(table)


def verdict_row(label: str, line: Mapping[str, Any]) -> None:
    """One part, on standard output."""
    verdict, defects = line["verdict"], line["defects"]
    details = line.get("error") or f"{shown_score(line['score'], line['review_threshold']):>5}"
    if line["reasons"]:
        details += f"  {', '.join(line['reasons'])}:"
    if defects:
        worst = defects[0]
        length = f"{worst['length_mm']:.2f} mm" if worst["length_mm"] else f"{worst['length']:.0f} px"
        details += f" {len(defects)}, the worst {length} long at {worst['centre'][0]:.0f}, {worst['centre'][1]:.0f}"
        details += f" on page {line['page']}" if line["pages"] else ""
        details += f", {'perhaps ' * (worst['check'] == 'surface')}{worst['kind']}" if worst["kind"] else ""
    details += failed_zones(line)
    _OUT.print(Text.assemble(plain(f"{label}  "), (f"{verdict:<9}", VERDICT_STYLES[verdict]), plain(details)))
