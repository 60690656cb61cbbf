"""Messages for people. They go to standard error, and users' text is never read as markup."""

from collections.abc import Mapping
from typing import Any

from rich.console import Console
from rich.text import Text

VERDICT_STYLES = {"pass": "green", "review": "yellow", "reject": "red", "error": "magenta"}
_OUT = Console(soft_wrap=True)


def plain(text: str, style: str = "") -> Text:
    """A file name may hold control characters, which a terminal would obey."""
    return Text("".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text), style)


def say(message: str, style: str = "") -> None:
    Console(stderr=True, soft_wrap=True).print(plain(message, style))


def verdict_row(label: str, line: Mapping[str, Any]) -> None:
    """One part, on standard output."""
    verdict, defects = line["verdict"], line["defects"]
    details = line.get("error") or f"{line['score']:5.2f}"
    if defects:
        worst = defects[0]
        length = f"{worst['length_mm']:.2f} mm" if worst["length_mm"] else f"{worst['length']:.0f} px"
        details += f"  {len(defects)}, the worst {length} long at {worst['centre'][0]:.0f}, {worst['centre'][1]:.0f}"
        details += f" on page {line['page']}" if line["pages"] else ""
        details += f": {worst['kind']}" if worst["kind"] else ""
    _OUT.print(Text.assemble(plain(f"{label}  "), (f"{verdict:<9}", VERDICT_STYLES[verdict]), plain(details)))
