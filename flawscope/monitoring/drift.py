"""Whether a line's scores have moved away from those at enrolment."""

import statistics
from collections import deque
from collections.abc import Sequence

WINDOW = 50  # parts
# Factors either way. The signal goes off again nearer to 1 than it came on, so that it does not flicker.
_ON, _OFF = 1.3, 1.2


class Drift:
    """Follows the median of all recent parts. Most are good, and those that pass alone could never show a rise."""

    def __init__(self, enrolled: Sequence[float]) -> None:
        """Without enough enrolled scores, the first parts on the line take their place."""
        self._usual = statistics.median(enrolled) if len(enrolled) >= 4 else 0
        self._recent: deque[float] = deque(maxlen=WINDOW)
        self.ratio, self.drifting = 1.0, False

    def add(self, score: float) -> None:
        self._recent.append(score)
        if len(self._recent) < WINDOW:
            return
        now = max(statistics.median(self._recent), 1e-6)
        self._usual = self._usual or now
        self.ratio = now / self._usual
        self.drifting = max(self.ratio, 1 / self.ratio) > (_OFF if self.drifting else _ON)
