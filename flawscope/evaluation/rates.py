"""Counts of errors, with exact (Clopper-Pearson) confidence bounds."""

import bisect
from dataclasses import dataclass

import numpy as np

from flawscope.arrays import Array
from flawscope.defaults import CONFIDENCE

_MOST_PARTS = 10**7


@dataclass(frozen=True)
class Rate:
    errors: int
    parts: int

    @classmethod
    def of(cls, wrong: Array) -> "Rate":
        return cls(int(np.count_nonzero(wrong)), len(wrong))

    @property
    def share(self) -> float:
        return self.errors / self.parts if self.parts else float("nan")

    def interval(self, confidence: float = CONFIDENCE) -> tuple[float, float]:
        """Two-sided."""
        one_sided = (1 + confidence) / 2
        return 1 - Rate(self.parts - self.errors, self.parts).at_most(one_sided), self.at_most(one_sided)

    def at_most(self, confidence: float = CONFIDENCE) -> float:
        """One-sided."""
        from scipy.special import betaincinv

        right = self.parts - self.errors
        return float(betaincinv(self.errors + 1, right, confidence)) if right else 1.0

    def more_parts(self, limit: float, confidence: float = CONFIDENCE) -> int:
        """How many more, all judged rightly, would show that the true rate is within the limit."""

        def shown(more: int) -> bool:
            return Rate(self.errors, self.parts + more).at_most(confidence) <= limit

        return bisect.bisect_left(range(_MOST_PARTS), True, key=shown)

    def __str__(self) -> str:
        return f"{self.errors} of {self.parts}"

    def with_bounds(self, confidence: float = CONFIDENCE) -> str:
        low, high = self.interval(confidence)
        return f"{self} ({self.share:.1%}; {low:.1%} to {high:.1%})" if self.parts else "no such parts"
