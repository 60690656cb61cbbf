"""What the line is told of each inspection: its record, and Prometheus metrics. It can be imported only in Triton."""

import os
import sys
from collections.abc import Mapping
from functools import cache
from typing import Any

import triton_python_backend_utils as triton

from flawscope import defaults
from flawscope.calibration.artifact import Metadata
from flawscope.io.formats import suffix_of
from flawscope.monitoring import records
from flawscope.monitoring.drift import WINDOW, Drift
from flawscope.serving.context import RequestContext

_FAMILIES = {  # kind, meaning, buckets
    "inspections_total": ("COUNTER", "Inspections, by verdict", None),
    "score": (
        "HISTOGRAM",
        "Scores; 1 is the reject threshold",
        [0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.25, 1.5, 2, 4],
    ),
    "step_seconds": ("HISTOGRAM", "Time in each step", [0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 20]),
    "score_drift": ("GAUGE", f"The median of the last {WINDOW} scores, over that at enrolment", None),
    "drifting": ("GAUGE", "1 while scores are far from those at enrolment", None),
}
_drifts: dict[str, tuple[str, Drift]] = {}  # by recipe, with its revision


@cache
def _log() -> records.Log:
    gigabytes = float(os.environ.get(defaults.IMAGE_BUDGET_VARIABLE) or defaults.IMAGE_BUDGET_GB)
    return records.Log(records.usual_folder(), 1e9 * gigabytes)


@cache
def _family(name: str) -> Any:
    kind, meaning, _ = _FAMILIES[name]
    return triton.MetricFamily(name=f"flawscope_{name}", description=meaning, kind=getattr(triton.MetricFamily, kind))


@cache
def _metric(name: str, **labels: str) -> Any:
    buckets = _FAMILIES[name][2]
    return _family(name).Metric(labels=labels, **{"buckets": buckets} if buckets else {})


def note(context: RequestContext, metadata: Metadata, report: Mapping[str, Any], image: bytes) -> None:
    """Raises if the record cannot be written: a verdict that left no record must not reach the caller."""
    if context.warm_up:
        return
    recipe, verdict = context.recipe, "error"
    kept = image if report["verdict"] != "pass" else b""
    try:
        _log().add(recipe, context.part_id, report, kept, suffix_of(kept))
        verdict = report["verdict"]
    finally:
        _metric("inspections_total", recipe=recipe, verdict=verdict).increment(1)
    if verdict == "error":
        return
    _metric("score", recipe=recipe).observe(report["score"])
    for step, seconds in context.seconds.items():
        _metric("step_seconds", recipe=recipe, step=step).observe(seconds)
    _follow_drift(recipe, metadata, report["score"])


def _follow_drift(recipe: str, metadata: Metadata, score: float) -> None:
    revision, drift = _drifts.get(recipe, ("", None))
    was = drift.drifting if drift else None
    if drift is None or revision != metadata.revision:
        _drifts[recipe] = metadata.revision, (drift := Drift(metadata.good_scores))
    drift.add(score)
    _metric("score_drift", recipe=recipe).set(drift.ratio)
    if drift.drifting != was:
        _metric("drifting", recipe=recipe).set(drift.drifting)
    if drift.drifting and not was:
        told = f"Recipe {recipe!r} is drifting: parts score {drift.ratio:.2f} times what they did at enrolment."
        print(told, "Check the light, the camera and the material.", file=sys.stderr, flush=True)
