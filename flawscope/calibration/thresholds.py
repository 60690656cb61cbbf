"""From the scores of left-out good parts to the level at which each check fails a part."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from flawscope.arrays import Array
from flawscope.calibration import leave_one_out
from flawscope.calibration.leave_one_out import DISTURBED, FLAWED, GOOD, PROBED, Case, Scores
from flawscope.checks import CHECKS, SURFACE, TAUGHT
from flawscope.stages.verdict import REVIEW, Thresholds, reasons

_PRIOR_PARTS = 16  # The expected spread is worth 4 parts beside 4, and 1 beside 16.
_LEAST_SPREAD = 0.05  # Very alike images must not set a threshold that the next part cannot meet.
_ROOM = 1.6  # over the rise that a disturbance was seen to cause
_HEADROOM, _WIDEST = 1.15, 3
_TRIMMED = 1.03  # Setting the outliers aside has taken the worst good parts too.
_FLAW_PARTS, _BELOW_FLAWS = 2, 0.65  # how many parts the drawn flaws are worth; the share of their score
_SUSPICIOUS = 0.18  # the share of good parts that are zoomed on
_LOW, _STEP = 0.1, 0.3  # the quantile of defective scores at which a gap ends; how far into it a level moves
_BEYOND, _LOWEST = 0.9, 0.05  # of the lowest defective score, where there are too few for the rate; a score


def by_part(values: Array, parts: Array) -> Array:
    """One mean for each part, so that its photographs count once."""
    index = np.unique(parts, return_inverse=True)[1]
    return np.bincount(index, values) / np.bincount(index)


def bound(scores: Array, rate: float, expected: float) -> float:
    """The level that the next good part's score reaches at that rate, taking scores as log-normal."""
    from scipy.special import stdtrit

    logs, count = np.log(np.maximum(scores, 1e-6)), len(scores)
    prior = _PRIOR_PARTS / count
    freedom = count - 1 + prior
    seen = logs.std(ddof=1) if count > 1 else expected
    spread = max(seen, _LEAST_SPREAD) ** ((count - 1) / freedom) * expected ** (prior / freedom)
    return float(np.exp(logs.mean() + stdtrit(freedom, 1 - rate) * spread * np.sqrt(1 + 1 / count)))


def disturbed(found: Scores, check: str, usual: float) -> float:
    """A level that a part of the `usual` score stays under, whatever happens on a line."""
    rises = found.column(check, role=DISTURBED) - found.column(check, role=PROBED)
    return usual + _ROOM * float(np.sort([0, 0, *rises])[-2])  # One alone may be a fluke.


def towards_flaws(level: float, good: Array, found: Scores) -> float:
    """Few good parts hardly show how far the next may lie. The gap to the drawn flaws then has a say."""
    if FLAWED not in found.of:
        return level
    say, below = min(0.5, _FLAW_PARTS / len(good)), _BELOW_FLAWS * float(np.median(found.column(SURFACE, role=FLAWED)))
    return max(level ** (1 - say) * below**say, min(level, _HEADROOM * float(good.max())))


def levels(found: Scores, usual: Sequence[int], parts: Array, rate: float) -> dict[str, float]:
    """`usual` are the images that have a say, and `parts` their part numbers."""
    placed = {}
    for name in found.of[GOOD][usual[0]]:
        check, good = CHECKS[name], by_part(found.column(name, usual), parts)
        level = bound(np.maximum(good, check.least / _WIDEST), check.share * rate, check.spread)
        if name == SURFACE:
            level = towards_flaws(_TRIMMED * level, good, found)
        elif check.gross:  # Few parts can give so wide a bound that a frame with no part would pass.
            level = min(level, _WIDEST * float(good.max()))
        placed[name] = max(level, disturbed(found, name, float(np.median(good))), check.least, 1e-6)
    return placed


def of(placed: dict[str, float], found: Scores, source: str) -> Thresholds:
    gross = tuple(name for name in placed if CHECKS[name].gross)
    return Thresholds(placed, source, REVIEW * min(1, found.early_exit / placed[SURFACE]), found.zoom_gain, gross)


def into_gap(placed: Thresholds, defective: Sequence[dict[str, float]]) -> Thresholds:
    """Where left-out defective parts lie far above the taught check's level, it moves up towards them.

    `defective` are their raw scores. It stays under each one that no other check catches.
    """
    if TAUGHT not in placed.levels or not (rows := [row for row in defective if TAUGHT in row]):
        return placed
    level, needed = placed.levels[TAUGHT], [x[TAUGHT] for x in rows if reasons(placed.scores(x)) == (TAUGHT,)]
    lowest = min([*needed, float(np.quantile([row[TAUGHT] for row in rows], _LOW))])
    return replace(placed, levels=placed.levels | {TAUGHT: max(level, level * (lowest / level) ** _STEP)})


def for_escapes(defective: Sequence[float], rate: float) -> float:
    """The review threshold under which the next defective part falls at that rate, at most.

    It only ever falls: a higher one would pass the kinds of defect that nobody labelled.
    """
    ranked, rank = sorted(defective), int(rate * (len(defective) + 1))
    # The next of n + 1 scores is below the k-th lowest of the others k times in n + 1.
    level = ranked[rank - 1] if rank else _BEYOND * ranked[0]
    return max(_LOWEST, min(REVIEW, math.floor(1000 * level) / 1000))


def zoomed(first: Scores, cases: Callable[[], Iterable[Case]], usual: Sequence[int], parts: Array) -> Scores:
    """The scores again, now that those of the `first` look have shown which parts are zoomed on."""
    early_exit = bound(by_part(first.column(SURFACE, usual), parts), _SUSPICIOUS, CHECKS[SURFACE].spread)
    return leave_one_out.scores(cases(), early_exit, leave_one_out.zoom_gain(cases()))
