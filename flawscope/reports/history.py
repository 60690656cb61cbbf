"""Charts of a line's records: yield and scores over time, and where on the part defects fall."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from matplotlib import dates
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from flawscope.errors import ImageError
from flawscope.io.images import read_pages

_PERIODS, _LEAST_PARTS = 48, 20  # at most; parts in each, on average
_POINTS, _REVISIONS = 20_000, 50  # that are drawn, at most
_CELLS = 40  # across the frame


@dataclass
class _Product:
    times: list[float] = field(default_factory=list)
    passed: list[bool] = field(default_factory=list)
    scores: list[tuple[float, float, float, str]] = field(default_factory=list)  # time, score, threshold, revision
    places_xy: list[tuple[float, float]] = field(default_factory=list)  # in fractions of the frame
    size_wh: tuple[int, int] = (1, 1)
    image: str | None = None  # the last kept one that could be inspected


class Charts:
    """Errors count as parts that did not pass."""

    def __init__(self) -> None:
        self._products: dict[str, _Product] = defaultdict(_Product)

    def add(self, line: dict[str, Any]) -> None:
        product = self._products[line["recipe"]]
        product.times.append(datetime.fromisoformat(line["time"]).timestamp())
        product.passed.append(line["verdict"] == "pass")
        if line["verdict"] != "error":
            product.size_wh = width, height = line["width"], line["height"]
            product.scores.append((product.times[-1], line["score"], line["review_threshold"], line["revision"]))
            product.image = line["image"] or product.image
            product.places_xy += [(each["centre"][0] / width, each["centre"][1] / height) for each in line["defects"]]

    def save(self, path: Path) -> None:
        figure = Figure(figsize=(16, 3.6 * len(self._products)), layout="constrained")
        rows = figure.subplots(len(self._products), 3, squeeze=False, width_ratios=(3, 3, 2))
        for (over_time, scores, on_part), (name, product) in zip(rows, sorted(self._products.items()), strict=True):
            title = f"{name}: {np.mean(product.passed):.1%} of {len(product.passed):,} passed"
            over_time.set_title(title, parse_math=False)
            _draw_yield(over_time, product)
            _draw_scores(scores, product, over_time)
            _draw_places(on_part, product)
        figure.savefig(path, format="png", dpi=100)


def _draw_yield(axes: Any, product: _Product) -> None:
    parts, edges = np.histogram(product.times, int(np.clip(len(product.times) // _LEAST_PARTS, 1, _PERIODS)))
    passed = np.histogram(product.times, edges, weights=np.array(product.passed, float))[0]
    middles = [datetime.fromtimestamp(second) for second in (edges[:-1] + edges[1:]) / 2]
    axes.plot(middles, 100 * passed / np.where(parts, parts, np.nan), marker="o", clip_on=False)
    axes.set(ylabel="Yield, %", xlim=[datetime.fromtimestamp(second) for second in edges[[0, -1]]])
    axes.set_ylim(max(0, min(axes.get_ylim()[0], 90)), 100)
    axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(axes.xaxis.get_major_locator()))
    axes.grid(alpha=0.3)


def _draw_scores(axes: Any, product: _Product, over_time: Any) -> None:
    axes.set(title="Scores", xlim=over_time.get_xlim())
    axes.xaxis_date()
    axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(axes.xaxis.get_major_locator()))
    if not product.scores:
        return
    times, scores, thresholds, revisions = (np.array(column) for column in zip(*product.scores, strict=True))
    step, top, failed = 1 + len(times) // _POINTS, 2.5 * thresholds.max(), scores >= thresholds
    moments = np.array([datetime.fromtimestamp(second) for second in times[::step]])
    colours = np.where(failed[::step], "#c92a2a", "#237a3b")
    axes.scatter(moments, np.minimum(scores[::step], top), s=8, c=colours, alpha=0.6, lw=0, clip_on=False)
    axes.step(moments, thresholds[::step], "--", color="#a86400", where="post", label="threshold")
    for i, second in enumerate(times[1:][revisions[1:] != revisions[:-1]][:_REVISIONS]):
        axes.axvline(datetime.fromtimestamp(second), color="#555", lw=0.8, label=None if i else "new revision")
    axes.set_ylim(0, min(top, axes.get_ylim()[1]))
    axes.legend(loc="lower right", fontsize="small")


def _draw_places(axes: Any, product: _Product) -> None:
    width, height = product.size_wh
    cells = [max(1, round(_CELLS * side / max(width, height))) for side in (height, width)]
    x, y = np.reshape(product.places_xy, (-1, 2)).T
    counts = np.histogram2d(y, x, cells, [(0, 1), (0, 1)])[0]
    extent = (0, width, height, 0)
    if product.image:
        with suppress(ImageError):  # The server may have dropped it since, to keep its budget.
            part = cv2.resize(read_pages(product.image, product.image)[0], (512, 512), interpolation=cv2.INTER_AREA)
            axes.imshow(np.atleast_3d(part).mean(axis=2), "gray", extent=extent, alpha=0.6)
    shown = axes.imshow(np.ma.masked_equal(counts, 0), "autumn_r", extent=extent, vmin=0, vmax=max(1, counts.max()))
    axes.figure.colorbar(shown, label="Defects", ticks=MaxNLocator(integer=True))
    axes.set(title=f"Where {len(x):,} defects fell", xlabel="px")
