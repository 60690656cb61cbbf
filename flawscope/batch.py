"""Inspecting many files, where one that cannot be inspected does not stop the rest."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flawscope.arrays import Array
from flawscope.errors import ImageError
from flawscope.inspector import Inspector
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
    made_by = inspector.calibration.metadata.made_by()
    with ThreadPoolExecutor(1) as decoder:  # The next file is read while this one is inspected.
        ahead = (decoder.submit(read_pages, path, path.name) for path in paths)
        upcoming = next(ahead, None)
        for path in track(paths, description):
            assert upcoming
            try:
                upcoming.exception()  # waits, so that at most two files are in memory
                decoded, upcoming = upcoming, next(ahead, None)
                pages = decoded.result()
                result = inspector.inspect_pages(pages, path.name)
            except ImageError as error:
                yield Outcome(path, {"image": str(path), **failure(error, made_by)})
            else:
                yield Outcome(path, {"image": str(path), **result.summary()}, result, pages[result.page - 1])
