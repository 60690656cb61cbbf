"""From a map to a score, from the good images' scores to thresholds, and from both to a verdict."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from flawscope.arrays import Array
from flawscope.result import Verdict

GOOD_IMAGES, GENERATED_PARTS = "good images", "generated parts"
MIN_PARTS = 4  # With fewer distinct good parts, their scores say too little about the next one's.
_TOP_CELLS = 24  # a patch and a half: a fixed number, so that more tiles do not dilute a small defect
# The spread of log scores among good parts, as a prior that is worth 4 parts beside 4, and 1 beside 16.
_PRIOR_SPREAD, _PRIOR_PARTS = 0.2, 16
_LEAST_SPREAD = 0.05  # Very alike images must not set a threshold that the next part cannot meet.
_REJECT_OVER_REVIEW, _HEADROOM, _MOST_HEADROOM = 1.25, 1.1, 1.5
_USUAL_PATCHES = 4096
_ROUNDING = 0.05
# The share of good parts that reach the gate; and that share where flaws matter that only the second look resolves.
SUSPICIOUS, FINE_SUSPICIOUS = 0.18, 0.75


@dataclass(frozen=True)
class Thresholds:
    reject: float  # as a raw score; users see raw scores divided by it
    review: float  # on the users' scale
    source: str
    gate: float = 0  # on the users' scale. Below it a part is clean, and gets no second look.
    zoom_gain: float = 1  # brings a second look's map to the scale of the first


def image_score(heat: Array) -> float:
    count = min(_TOP_CELLS, heat.size)
    return float(np.partition(heat.ravel(), -count)[-count:].mean())


def decide(score: float, thresholds: Thresholds) -> Verdict:
    """In this order, a score that is not a number cannot pass."""
    if score < thresholds.review:
        return "pass"
    return "review" if score < 1 else "reject"


def bound(scores: Array, rate: float, patches: int = _USUAL_PATCHES) -> float:
    """The level that the next good part's score reaches at that rate, taking scores as log-normal.

    A score is the highest among `patches`, and the spread of such a highest falls with the log of their number.
    """
    from scipy.special import stdtrit

    logs, count = np.log(np.maximum(scores, 1e-6)), len(scores)
    prior = _PRIOR_PARTS / count
    freedom = count - 1 + prior
    # From absolute deviations: squared ones would let two untidy parts raise the threshold over most defects.
    seen = np.sqrt(np.pi / 2) * np.abs(logs - np.median(logs)).sum() / max(count - 0.75, 1)
    expected = _PRIOR_SPREAD * min(1, np.log(_USUAL_PATCHES) / np.log(patches))
    spread = max(seen, _LEAST_SPREAD) ** ((count - 1) / freedom) * expected ** (prior / freedom)
    return float(np.exp(np.median(logs) + stdtrit(freedom, 1 - rate) * spread * np.sqrt(1 + 1 / count)))


def levels(gate: float, review: float, zoom_gain: float, source: str) -> Thresholds:
    """From raw scores. A clean part always passes."""
    reject = review * _REJECT_OVER_REVIEW
    return Thresholds(reject, 1 / _REJECT_OVER_REVIEW, source, min(gate, review) / reject, zoom_gain)


def passing(thresholds: Thresholds, raw_score: float) -> Thresholds:
    """All levels, raised until a part of that score passes."""
    return replace(thresholds, reject=max(thresholds.reject, _HEADROOM * raw_score / thresholds.review))


def near(thresholds: Thresholds, raw_scores: Array) -> Thresholds:
    """All levels, kept near the scores of two or three parts. So few show no spread, but do show a level."""
    highest = _MOST_HEADROOM * float(raw_scores.max()) / thresholds.review
    return passing(replace(thresholds, reject=min(thresholds.reject, highest)), float(np.median(raw_scores)))


def alike(first: Thresholds, second: Thresholds) -> bool:
    """Whether they differ by no more than rounding in an engine explains."""
    return abs(first.reject / second.reject - 1) < _ROUNDING


def outliers(scores: Sequence[float]) -> list[int]:
    """Which leave-one-out scores lie so far above the rest that the part is hardly a good one."""
    if len(scores) < MIN_PARTS:
        return []
    logs = np.log(np.maximum(scores, 1e-6))
    above = logs - np.median(logs)
    spread = max(1.4826 * float(np.median(np.abs(above))), _PRIOR_SPREAD)
    return np.flatnonzero(above > 3 * spread).tolist()
