"""Progress bars. They go to standard error, and only on a terminal."""

import sys
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

T = TypeVar("T")
listeners: list[Callable[[str, int, int], None]] = []  # told what is being done, how much of it is, and of how much


def track(items: Sequence[T], description: str) -> Iterable[T]:
    def told() -> Iterable[T]:
        for done in range(len(items) + 1):
            for listener in listeners:
                listener(description, done, len(items))
            if done < len(items):
                yield items[done]

    if listeners:
        return told()
    if not sys.stderr.isatty():
        return items
    from rich import progress
    from rich.console import Console
    from rich.markup import escape

    columns = (*progress.Progress.get_default_columns(), progress.MofNCompleteColumn())
    # Lines printed to a terminal meanwhile must go above the bar; those to a pipe must stay in the pipe.
    bar = progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty())

    def advancing() -> Iterable[T]:
        with bar:
            yield from bar.track(items, description=escape(description))

    return advancing()
