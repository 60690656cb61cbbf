"""A report folder, filled as the images are inspected."""

import heapq
import re
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from flawscope.arrays import Array
from flawscope.batch import Outcome
from flawscope.calibration.artifact import Metadata
from flawscope.common.listing import REPORT_MARKER, REPORT_PICTURES
from flawscope.errors import FlawscopeError
from flawscope.evaluation.datasets import label_of
from flawscope.io.atomic import replacing
from flawscope.io.images import encode_png
from flawscope.recipes.recipe import Recipe
from flawscope.reports import overlay, page
from flawscope.reports.nearest import NearestGood
from flawscope.reports.table import write_csv
from flawscope.result import Result
from flawscope.stages import pockets

PAGE, TABLE = "report.html", "results.csv"
_PICTURED = 300  # The page holds pictures of this many worst parts, so that a browser can still open it.
_OVERLAY_SIDE, _PAGE_SIDE = 2048, 560


class ReportFolder:
    """Replaces an earlier report in the same folder, and touches no other file."""

    def __init__(self, folder: Path, recipe: Recipe, metadata: Metadata, images: Sequence[Path]) -> None:
        sorted_out = recipe.suspecting(metadata.conclusions.suspects if metadata.conclusions else ())
        self._folder, self._metadata, self._good = folder, metadata, NearestGood(sorted_out, metadata.shown)
        if any(
            parent.resolve().is_relative_to(folder.resolve() / name)
            for parent in {p.parent for p in images}
            for name in REPORT_PICTURES
        ):
            raise FlawscopeError(f"The images lie among the pictures of the report in {folder}. Choose another --out.")
        self._marker = folder / REPORT_MARKER  # lists the pictures that were written, one a line
        if not self._marker.exists():
            for name in (PAGE, TABLE, *REPORT_PICTURES):
                if (folder / name).exists():
                    raise FlawscopeError(f"{folder / name} exists, and is not from a report. Choose another --out.")
        for name in REPORT_PICTURES:
            (folder / name).mkdir(parents=True, exist_ok=True)
        self._marker.touch()
        earlier = set(self._marker.read_text("utf-8").splitlines())
        for path in [*folder.glob("overlays/*"), *folder.glob("masks/*"), folder / PAGE, folder / TABLE]:
            if path.parent == folder or f"{path.parent.name}/{path.name}" in earlier:
                path.unlink(missing_ok=True)
        self._marker.write_text("")
        self._lines: list[dict[str, Any]] = []
        self._stems: set[str] = set()
        self._worst: list[tuple[float, int, tuple[str, str]]] = []  # a heap, with the least bad part on top
        self._painter = ThreadPoolExecutor(1)
        self._painting: Future[None] = self._painter.submit(lambda: None)

    def add(self, outcome: Outcome) -> None:
        """Its pictures are made while the next part is inspected."""
        self._painting.result()
        self._painting = self._painter.submit(self._add, outcome)

    def _add(self, outcome: Outcome) -> None:
        line, result = dict(outcome.line), outcome.result
        if (defective := label_of(outcome.path)) is not None:
            passed = line["verdict"] == "pass"
            line["mistake"] = "" if passed != defective else "escape" if defective else "false-reject"
        self._lines.append(line)
        if result is None or outcome.pixels is None:
            return
        frame = self._metadata.shown(outcome.pixels, outcome.path.name)
        stem = self._free_stem(outcome.path)
        line |= {"overlay": f"overlays/{stem}.jpg", "mask": f"masks/{stem}.png"}
        with self._marker.open("a", encoding="utf-8") as listed:
            listed.write(f"{line['overlay']}\n{line['mask']}\n")
        drawn = overlay.draw(frame, result, _OVERLAY_SIDE)
        (self._folder / line["overlay"]).write_bytes(overlay.encode_jpeg(drawn, 90))
        mask = encode_png(result.mask.view(np.uint8) * np.uint8(255)) if result.defects else _black(result.mask.shape)
        (self._folder / line["mask"]).write_bytes(mask)
        rank = np.inf if line.get("mistake") else result.score
        if len(self._worst) < _PICTURED or rank > self._worst[0][0]:
            small = overlay.shrunk(frame, _PAGE_SIDE)
            pictures = tuple(page.inline(draw(small, result, _PAGE_SIDE)) for draw in (overlay.draw, overlay.heat_map))
            line["nearest"] = (
                None if result.verdict == "pass" else self._good.index(_worst_part(frame, result, self._metadata))
            )
            heapq.heappush(self._worst, (rank, len(self._lines) - 1, (pictures[0], pictures[1])))
            if len(self._worst) > _PICTURED:
                heapq.heappop(self._worst)

    def finish(self) -> Path:
        """Write the table and the page, and give the page's path."""
        self._painter.shutdown()
        with replacing(self._folder / TABLE) as partial:
            write_csv(partial, self._lines)
        pictures = {index: pair for _, index, pair in self._worst}
        parts: list[dict[str, Any]] = [
            line | {"pictures": pictures.get(index)} for index, line in enumerate(self._lines)
        ]
        parts.sort(key=lambda part: -np.inf if part["score"] is None else -part["score"])
        counts = Counter(part["verdict"] for part in parts)
        shown = {part["nearest"] for part in parts if part["pictures"]} - {None}
        good = {i: page.inline(overlay.shrunk(self._good.frame(i), _PAGE_SIDE)) for i in shown}
        page.write(
            "report.html",
            self._folder / PAGE,
            self._metadata.thresholds.review,
            parts=parts,
            counts=counts,
            mistakes=Counter(part["mistake"] for part in parts if "mistake" in part),
            good={i: (self._good.images[i].name, picture) for i, picture in good.items()},
            metadata=self._metadata,
        )
        self._painting.result()
        return self._folder / PAGE

    def _free_stem(self, image: Path) -> str:
        """The image's own stem where it can be, though `a/1.png`, `b/1.png` and `1.JPG` each need their own."""
        own = re.sub(r"[\x00-\x1f\x85\u2028\u2029\ud800-\udfff]", "_", image.stem)
        own = stem = own.encode()[:200].decode(errors="ignore")
        while stem.casefold() in self._stems:
            stem = f"{own}-{len(self._lines)}"
            own = stem
        self._stems.add(stem.casefold())
        return stem


def _worst_part(frame: Array, result: Result, metadata: Metadata) -> Array:
    """Of a tray, its worst pocket."""
    boxes = metadata.pockets(frame.shape, "")
    worst = max((zone for zone in result.zones if zone.name in boxes), key=lambda zone: zone.score, default=None)
    return pockets.cut(frame, boxes[worst.name]) if worst else frame


@lru_cache(maxsize=4)
def _black(size_hw: tuple[int, ...]) -> bytes:
    return encode_png(np.zeros(size_hw, np.uint8))
