"""Warnings that come before a fault: drift, full disks, and stations' alarms. It can be imported only in Triton."""

import math
import os
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

from flawscope import defaults
from flawscope.common.wording import STATION_ALARMS
from flawscope.io import cache, disks
from flawscope.monitoring import records
from flawscope.monitoring.drift import Drift
from flawscope.monitoring.prometheus import metric

_LOOK_SECONDS, _REPEAT_SECONDS = 5, 3600
_REMEDIES = {
    "records": "Once it is full, no part gets a verdict. Move old records with `flawscope archive`.",
    "cache": "Once it is full, no recipe can be changed. Remove unused entries with `flawscope prune`.",
}
_drifts: dict[str, tuple[str, Drift]] = {}  # by recipe, with its revision
_MOST_STATIONS = 256  # Each has its own metrics for good.
_stations: set[str] = set()


def follow_station(station: str, alarms: Sequence[str], **_: object) -> None:
    if (name := station[:64]) in _stations or len(_stations) < _MOST_STATIONS:
        _stations.add(name)
        metric("station_seen_seconds", station=name).set(time.time())
        for alarm in STATION_ALARMS:
            metric("station_alarm", station=name, alarm=alarm).set(alarm in alarms)


def follow_drift(recipe: str, revision: str, good_scores: Sequence[float], score: float) -> float:
    known, drift = _drifts.get(recipe, ("", None))
    was = drift.drifting if drift else None
    if drift is None or known != revision:
        _drifts[recipe] = revision, (drift := Drift(good_scores))
    drift.add(score)
    metric("score_drift", recipe=recipe).set(drift.ratio)
    if drift.drifting != was:
        metric("drifting", recipe=recipe).set(drift.drifting)
    if drift.drifting and not was:
        told = f"Recipe {recipe!r} is drifting: parts score {drift.ratio:.2f} times what they did at enrolment."
        print(told, "Check the light, the camera and the material.", file=sys.stderr, flush=True)
    return drift.ratio


def watch_disks(stop: threading.Event) -> None:
    given = os.environ.get(defaults.WARN_FREE_VARIABLE)
    folders = {"records": records.usual_folder(), "cache": cache.root()}
    warned = dict.fromkeys(folders, -math.inf)
    while not stop.is_set():
        for holds, folder in folders.items():
            with suppress(OSError):  # A share that is away must not end the watch.
                free, total = disks.space(folder)
                low = free < (1e9 * float(given) if given else disks.low_mark(total))
                metric("disk_free_bytes", holds=holds).set(free)
                metric("disk_low", holds=holds).set(low)
                if low and time.monotonic() > warned[holds] + _REPEAT_SECONDS:
                    warned[holds] = time.monotonic()
                    told = f"The disk of the {holds} in {folder} has only {free / 1e9:.1f} GB free."
                    print(told, _REMEDIES[holds], file=sys.stderr, flush=True)
        stop.wait(_LOOK_SECONDS)
