"""From a map to a score, from the good images' scores to thresholds, and from both to a verdict."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from flawscope.arrays import Array
from flawscope.result import Verdict

GOOD_IMAGES, GENERATED_PARTS = "good images", "generated parts"
MIN_PARTS = 4  # With fewer distinct good parts, their scores say too little about the next one's.
_TOP_CELLS = 24  # a patch and a half: a fixed number, so that more tiles do not dilute a small defect
# The spread of log scores among good parts, as a prior worth this many parts. It steadies a handful of scores, and
# keeps a set of very alike images from setting a threshold that the next part cannot meet.
_PRIOR_SPREAD, _PRIOR_PARTS = 0.2, 4
_REJECT_OVER_REVIEW = 1.25


@dataclass(frozen=True)
class Thresholds:
    reject: float  # as a raw score; users see raw scores divided by it
    review: float  # on the users' scale
    source: str


def image_score(heat: Array) -> float:
    count = min(_TOP_CELLS, heat.size)
    return float(np.partition(heat.ravel(), -count)[-count:].mean())


def decide(score: float, thresholds: Thresholds) -> Verdict:
    """In this order, a score that is not a number cannot pass."""
    if score < thresholds.review:
        return "pass"
    return "review" if score < 1 else "reject"


def fit(scores: Sequence[float], false_reject_rate: float, source: str) -> Thresholds:
    """The level that the next good part's score passes with that probability, taking scores as log-normal."""
    from scipy.special import stdtrit

    logs, count = np.log(np.maximum(scores, 1e-6)), len(scores)
    freedom = count - 1 + _PRIOR_PARTS
    spread = np.sqrt((count * logs.var() + _PRIOR_PARTS * _PRIOR_SPREAD**2) / freedom)
    review = np.exp(logs.mean() + stdtrit(freedom, 1 - false_reject_rate) * spread * np.sqrt(1 + 1 / count))
    return Thresholds(float(review) * _REJECT_OVER_REVIEW, 1 / _REJECT_OVER_REVIEW, source)


def odd_ones(scores: Sequence[float]) -> list[int]:
    """Which leave-one-out scores lie so far above the rest that the part is hardly a good one."""
    if len(scores) < MIN_PARTS:
        return []
    logs = np.log(np.maximum(scores, 1e-6))
    above = logs - np.median(logs)
    spread = max(1.4826 * float(np.median(np.abs(above))), _PRIOR_SPREAD)
    return np.flatnonzero(above > 3 * spread).tolist()
