"""Finding the defective parts among images that were given as good."""

import numpy as np

from flawscope.arrays import Array
from flawscope.calibration import leave_one_out, thresholds
from flawscope.calibration.leave_one_out import GOOD, GoodParts, LeaveOneOut, Scores
from flawscope.calibration.references import MIN_PARTS
from flawscope.checks import CHECKS

_FEW, _TIMES = 5, 3
_MOST, _DOUBTFUL = 0.12, 0.15  # Both lie a little over the share of defective parts that is provided for.
# How many spreads above the median an outlier lies: among many parts, and among few, whose spread is hardly known.
_SPREADS, _MORE_SPREADS = 2.1, 48
_LEAST_SPREADS = (0.5, 0.75)  # of the expected one; on a check for gross faults, good parts have a longer tail
_ROUNDS = 3


def sort_out(
    good: GoodParts, enrolled: Array, vouched: Array, known: Array | None
) -> tuple[Array, LeaveOneOut, Scores]:
    """The suspects, and leave-one-out without them. Each array is a bool for each good image.

    The user has `vouched` for some, which are never suspects. Suspects that are `known` are not sought again.
    """
    suspects, parts = np.zeros_like(enrolled) if known is None else known, len(np.unique(good.parts[enrolled]))
    if known is None and parts >= _FEW * (_TIMES + 1):
        logs = leave_one_out.against_a_few(good, enrolled, _FEW, _TIMES)
        suspects = enrolled & ~vouched & (logs > np.quantile(logs[enrolled], 1 - _DOUBTFUL))
    for left in reversed(range(_ROUNDS)):
        usual = enrolled & ~suspects & ~vouched
        if len(np.unique(good.parts[usual])) < MIN_PARTS:
            usual = enrolled & ~suspects
        trial = LeaveOneOut(good, usual)
        found = leave_one_out.scores(trial.cases(enrolled))
        if known is not None or parts < MIN_PARTS or not left:
            break
        odd = np.zeros_like(enrolled)
        odd[enrolled] = _outliers(found, np.flatnonzero(enrolled), good.parts[enrolled])
        odd = np.isin(good.parts, good.parts[odd]) & enrolled & ~vouched
        if (odd == suspects).all():
            break
        suspects = odd
    return suspects, trial, found


def _outliers(found: Scores, indices: Array, parts: Array) -> Array:
    """Those that lie so far above the rest, on any check, that they are hardly good parts."""
    excess, count = np.zeros(len(indices)), len(set(parts))
    for name in found.of[GOOD][indices[0]]:
        check, scores = CHECKS[name], found.column(name, indices)
        logs = np.log(np.maximum(thresholds.by_part(scores, parts), 1e-6))
        spread = max(
            1.4826 * float(np.median(np.abs(logs - np.median(logs)))), _LEAST_SPREADS[check.gross] * check.spread
        )
        limit = np.exp(np.median(logs) + (_SPREADS + _MORE_SPREADS / count - np.log10(check.share)) * spread)
        excess = np.maximum(
            excess, scores / max(limit, check.least, thresholds.disturbed(found, name, np.exp(np.median(logs))))
        )
    # More than are provided for would be a way in which good parts vary.
    most = np.sort(thresholds.by_part(excess, parts))[::-1][max(1, int(_MOST * count))]
    return excess > max(1, most)
