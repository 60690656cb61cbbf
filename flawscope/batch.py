"""Inspecting many files, where one that cannot be inspected does not stop the rest."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flawscope.arrays import Array
from flawscope.errors import ImageError
from flawscope.inspector import Inspector, side_by_side
from flawscope.io.images import read_pages
from flawscope.progress import track
from flawscope.result import Result, failure


@dataclass(frozen=True)
class Outcome:
    path: Path
    line: dict[str, Any]  # for JSON
    result: Result | None = None  # None when the verdict is "error"
    pixels: Array | None = None  # the page that the result describes, as decoded


def inspect_files(inspector: Inspector, paths: Sequence[Path], description: str = "Inspecting") -> Iterator[Outcome]:
    def outcome(path: Path) -> Outcome:
        try:
            result = inspector.inspect_pages(pages := read_pages(path, path.name), path.name)
        except ImageError as error:
            return Outcome(path, {"image": str(path), **failure(error, inspector.calibration.metadata.made_by())})
        return Outcome(path, {"image": str(path), **result.summary()}, result, pages[result.page - 1])

    return (each for _, each in zip(track(paths, description), side_by_side(outcome, paths), strict=True))
