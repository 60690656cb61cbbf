"""Stopwatches for a machine whose speed varies."""

import shutil
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from flawscope.runtimes import feature_cache

TURN = 5

Timer = Callable[[Path], float]


def seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def forget_features() -> None:
    """Images that an earlier run has met must be as slow as new ones."""
    shutil.rmtree(feature_cache.usual_folder(), ignore_errors=True)


def timer(work: Callable[[Path], object]) -> Timer:
    return partial(seconds, work)


def in_turns(timers: Mapping[str, Timer], images: Sequence[Path], rounds: int) -> dict[str, list[float]]:
    """In ms. A few images a turn, so that a slow minute of the machine falls on all alike."""
    times: dict[str, list[float]] = defaultdict(list)
    for start in [*range(0, len(images), TURN)] * rounds:
        for name, timed in timers.items():
            time.sleep(0.05)  # The last one's idle threads stop spinning.
            timed(images[start - 1])
            times[name] += [1000 * timed(image) for image in images[start : start + TURN]]
    return times
