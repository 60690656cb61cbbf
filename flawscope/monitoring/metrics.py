"""What the line is told of each inspection: its record, and Prometheus metrics. It can be imported only in Triton."""

import json
import os
import sys
import time
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from flawscope import defaults
from flawscope.arrays import Array
from flawscope.calibration.artifact import Metadata
from flawscope.errors import EngineError
from flawscope.io.formats import suffix_of
from flawscope.io.images import encode_mask, encode_png
from flawscope.monitoring import records
from flawscope.monitoring.prometheus import metric
from flawscope.reports import overlay
from flawscope.runtimes.triton import TritonEngine
from flawscope.serving.context import RequestContext
from flawscope.serving.contract import WATCHDOG

_HEAT_SIDE = 96  # px, of the map that a record keeps: a few kB


@cache
def _log() -> records.Log:
    gigabytes = float(os.environ.get(defaults.IMAGE_BUDGET_VARIABLE) or defaults.IMAGE_BUDGET_GB)
    passed = float(os.environ.get(defaults.PASSED_BUDGET_VARIABLE) or defaults.PASSED_SHARE * gigabytes)
    return records.Log(records.usual_folder(), 1e9 * gigabytes, 1e9 * passed)


def close() -> None:
    if _log.cache_info().currsize:
        _log().close()
        _log.cache_clear()


def note(
    context: RequestContext, metadata: Metadata, report: Mapping[str, Any], image: bytes, maps: Sequence[Array] = ()
) -> None:
    """Raises if the record cannot be written: a verdict that left no record must not reach the caller.

    `maps` are the mask, which is empty for a part that passed, and the anomaly map.
    """
    if context.warm_up:
        return
    recipe, verdict = context.recipe, "error"
    marked = {"master": context.master} if context.master else {}
    told = {**report, **marked, "milliseconds": round(1000 * (time.monotonic() - context.admitted), 1)}
    pngs = []
    if maps and maps[0].size:
        pngs = [encode_mask(maps[0]), encode_png(overlay.heat_levels(maps[1], report["reject_threshold"], _HEAT_SIDE))]
    try:
        lost = _log().add(recipe, context.part_id, told, image, suffix_of(image) if image else "", *pngs)
        verdict = report["verdict"]
    finally:
        counter = "master_checks_total" if marked else "inspections_total"
        metric(counter, recipe=recipe, verdict=verdict, **marked).increment(1)
    lost_images = metric("images_lost_total", recipe=recipe)  # It starts at 0, so that an alert sees its first rise.
    if lost:
        lost_images.increment(1)
        _warn(f"The image of part {context.part_id!r} of recipe {recipe!r} is not kept: {lost}")
    if verdict == "error" or marked:
        return
    metric("score", recipe=recipe).observe(report["score"])
    for step, seconds in context.seconds.items():
        metric("step_seconds", recipe=recipe, step=step).observe(seconds)
    for reason in report["reasons"]:
        metric("reasons_total", recipe=recipe, reason=reason).increment(1)
    usual = metadata.conclusions.good_scores if metadata.conclusions else ()
    scored = {"recipe": recipe, "revision": metadata.revision, "good_scores": usual}
    inputs = {"SCORED": np.array([json.dumps(scored | {"score": report["score"]}).encode()], object)}
    try:
        TritonEngine(WATCHDOG, 1).run(inputs, ["DRIFT"])
    except EngineError as error:  # The verdict is on record, and so the caller must have it.
        _warn(f"A score is missing from the drift of recipe {recipe!r}: {error}")


def _warn(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
