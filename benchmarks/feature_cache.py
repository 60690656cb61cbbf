"""Keeping every answer of the image encoder, so that a change to the scoring is tried without encoding again."""

import math
from pathlib import Path

from flawscope.models.networks import Network
from flawscope.runtimes import feature_cache
from flawscope.runtimes.engine import Engine
from flawscope.runtimes.target import Target


def install(folder: Path) -> None:
    """For the rest of this process, and without a limit."""
    usual = Target.engine

    def engine(target: Target, network: Network) -> Engine:
        return feature_cache.cached(target, network, usual(target, network), folder, math.inf)

    Target.engine = engine  # type: ignore[method-assign, assignment]
    feature_cache.KEPT_BYTES = 0
