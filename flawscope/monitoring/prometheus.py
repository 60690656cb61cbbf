"""The Prometheus metrics, which all of a server's processes share. It can be imported only in Triton."""

from functools import cache
from typing import Any

import triton_python_backend_utils as triton

from flawscope.monitoring.drift import WINDOW

_FAMILIES = {  # kind, meaning, buckets
    "inspections_total": ("COUNTER", "Inspections, by verdict", None),
    "master_checks_total": ("COUNTER", "Inspections of master parts, by verdict", None),
    "reasons_total": ("COUNTER", "Parts that failed a check, by that check", None),
    "score": (
        "HISTOGRAM",
        "Scores; 1 is the reject threshold",
        [0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.25, 1.5, 2, 4],
    ),
    "step_seconds": ("HISTOGRAM", "Time in each step", [0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 20]),
    "score_drift": ("GAUGE", f"The median of the last {WINDOW} scores, over that at enrolment", None),
    "drifting": ("GAUGE", "1 while scores are far from those at enrolment", None),
    "images_lost_total": ("COUNTER", "Parts that did not pass, and whose image could not be kept", None),
    "disk_free_bytes": ("GAUGE", "Free space on the disk of the records, and on that of the cache", None),
    "disk_low": ("GAUGE", "1 while that space is running out", None),
    "station_seen_seconds": ("GAUGE", "When a station last told its status, in Unix time", None),
    "station_alarm": ("GAUGE", "1 while a station has that alarm", None),
}


@cache
def _family(name: str) -> Any:
    kind, meaning, _ = _FAMILIES[name]
    return triton.MetricFamily(name=f"flawscope_{name}", description=meaning, kind=getattr(triton.MetricFamily, kind))


@cache
def metric(name: str, **labels: str) -> Any:
    buckets = _FAMILIES[name][2]
    return _family(name).Metric(labels=labels, **{"buckets": buckets} if buckets else {})
