"""Inspecting many files, where one that cannot be inspected does not stop the rest."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flawscope.arrays import Array
from flawscope.errors import ImageError
from flawscope.images import read_pages
from flawscope.inspector import Inspector
from flawscope.progress import track
from flawscope.result import Result


@dataclass(frozen=True)
class Outcome:
    path: Path
    line: dict[str, Any]  # for JSON
    result: Result | None = None  # None when the verdict is "error"
    pixels: Array | None = None  # the page that the result describes, as decoded


def inspect_files(inspector: Inspector, paths: Sequence[Path], description: str = "Inspecting") -> Iterator[Outcome]:
    made_by = inspector.calibration.facts.made_by()
    for path in track(paths, description):
        try:
            pages = read_pages(path, path.name)
            result = inspector.inspect_pages(pages, path.name)
        except ImageError as error:
            failed: dict[str, Any] = {"verdict": "error", "score": None, "defects": [], "error": str(error)}
            yield Outcome(path, {"image": str(path), **failed, **made_by})
        else:
            yield Outcome(path, {"image": str(path), **result.summary()}, result, pages[result.page - 1])
