"""A server's answer, with the fields of `flawscope.Result`. Coordinates are in the pixels of the image sent."""

from dataclasses import dataclass, field, fields
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Defect:
    box: tuple[int, int, int, int]  # left, top, right, bottom
    area: int
    length: float
    centre: tuple[float, float]  # x, y
    score: float
    kind: str | None
    box_mm: tuple[float, ...] | None
    area_mm2: float | None
    length_mm: float | None
    centre_mm: tuple[float, ...] | None
    check: str = "surface"  # which one found it. From that one, `kind` is only a guess.
    zone: str | None = None  # the zone or pocket that it lies in


@dataclass(frozen=True)
class ZoneResult:
    name: str
    verdict: Literal["pass", "review", "reject"]
    score: float
    reasons: tuple[str, ...]
    outline: tuple[tuple[float, float], ...]  # x, y


@dataclass(frozen=True)
class Page:
    page: int
    verdict: Literal["pass", "review", "reject"]
    score: float
    defects: tuple[Defect, ...]
    reasons: tuple[str, ...] = field(default=(), kw_only=True)  # the checks that did not pass, worst first
    zones: tuple[ZoneResult, ...] = field(default=(), kw_only=True)


@dataclass(frozen=True, eq=False)
class Result(Page):
    pages: tuple[Page, ...]
    mask: NDArray[np.bool_] = field(repr=False)
    anomaly_map: NDArray[np.float32] = field(repr=False)
    report: dict[str, Any] = field(repr=False)  # the JSON as the server sent it
    width: int
    height: int
    review_threshold: float
    thresholds_from: str
    recipe: str
    revision: str
    runtime: str
    precision: str
    check_scores: dict[str, float] = field(default_factory=dict)
    reject_threshold: float = 1

    def summary(self) -> dict[str, Any]:
        """All but the two arrays, ready for JSON."""
        return dict(self.report)


def failure(error: object, recipe: str | None) -> dict[str, Any]:
    """What stands in a summary's place for a part that got no verdict."""
    nothing: dict[str, Any] = {"reasons": [], "defects": [], "zones": []}
    return {"verdict": "error", "score": None, **nothing, "error": str(error), "recipe": recipe}


def from_report(report: dict[str, Any], mask: NDArray[np.bool_], anomaly_map: NDArray[np.float32]) -> Result:
    whole = mask if mask.size else np.zeros((report["height"], report["width"]), bool)
    return _build(Result, report | {"mask": whole, "anomaly_map": anomaly_map, "report": report})


def _build(kind: Any, values: dict[str, Any]) -> Any:
    """Fields that a newer server adds are passed over, and those that an older one lacks keep their defaults."""

    def converted(name: str) -> Any:
        inner = {"defects": Defect, "zones": ZoneResult, "pages": Page}.get(name)
        value = [_build(inner, item) for item in values[name]] if inner else values[name]
        return tuple(tuple(x) if isinstance(x, list) else x for x in value) if isinstance(value, list) else value

    return kind(**{each.name: converted(each.name) for each in fields(kind) if each.name in values})
