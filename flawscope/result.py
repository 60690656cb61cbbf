"""What an inspection gives. Every coordinate is in the pixels of the user's own image."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Literal

from flawscope.arrays import Array

Verdict = Literal["pass", "review", "reject"]


@dataclass(frozen=True)
class Defect:
    box: tuple[int, int, int, int]  # left, top, right, bottom; right and bottom lie just outside it
    area: int
    length: float  # the long side of the smallest turned rectangle around it
    centre: tuple[float, float]  # x, y
    score: float
    kind: str | None = None  # from the surface check, only a guess
    check: str = "surface"  # which one found it
    zone: str | None = None  # the zone or pocket that it lies in
    box_mm: tuple[float, ...] | None = None
    area_mm2: float | None = None
    length_mm: float | None = None
    centre_mm: tuple[float, ...] | None = None


@dataclass(frozen=True)
class ZoneResult:
    """A zone, a tray's pocket such as "B2", or a zone in one, such as "B2/head"."""

    name: str
    verdict: Verdict
    score: float
    reasons: tuple[str, ...]
    outline: tuple[tuple[float, float], ...]  # x, y. It is empty if the part that it moves with was not found.


@dataclass(frozen=True)
class Page:
    """One page of a file that has several."""

    page: int
    verdict: Verdict
    score: float
    defects: tuple[Defect, ...]
    reasons: tuple[str, ...]
    zones: tuple[ZoneResult, ...]


@dataclass(frozen=True, eq=False)
class Result:
    """Of a file with several pages, this describes the worst one, and `pages` lists them all."""

    verdict: Verdict
    score: float  # graded, never clipped
    reasons: tuple[str, ...]  # the checks that did not pass, worst first
    check_scores: dict[str, float]  # of each check that is on. `score` is the highest.
    defects: tuple[Defect, ...]  # worst first
    zones: tuple[ZoneResult, ...]
    mask: Array = field(repr=False)  # bool [height, width]
    anomaly_map: Array = field(repr=False)  # float32 on the scale of `score`, edge to edge at its own resolution
    width: int
    height: int
    review_threshold: float
    reject_threshold: float
    thresholds_from: str  # "good images", or "generated parts" when there were too few
    recipe: str
    revision: str
    runtime: str
    precision: str
    page: int = 1
    pages: tuple[Page, ...] = ()

    def summary(self) -> dict[str, Any]:
        """All but the two arrays, ready for JSON."""
        plain = {each.name: getattr(self, each.name) for each in fields(self) if each.repr}
        return plain | {name: [asdict(item) for item in plain[name]] for name in ("defects", "zones", "pages")}


def failure(error: Exception, made_by: Mapping[str, str]) -> dict[str, Any]:
    """What stands in a summary's place for an image that could not be inspected."""
    return {
        "verdict": "error",
        "score": None,
        "reasons": [],
        "defects": [],
        "zones": [],
        "error": str(error) or repr(error),
        **made_by,
    }
