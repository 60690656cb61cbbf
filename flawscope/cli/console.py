"""Messages for people. They go to standard error, and users' text is never read as markup."""

from rich.console import Console
from rich.text import Text

VERDICT_STYLES = {"pass": "green", "review": "yellow", "reject": "red", "error": "magenta"}


def plain(text: str, style: str = "") -> Text:
    """A file name may hold control characters, which a terminal would obey."""
    return Text("".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text), style)


def say(message: str, style: str = "") -> None:
    Console(stderr=True, soft_wrap=True).print(plain(message, style))
