"""From a map to a score, and from a score to a verdict."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from flawscope.arrays import Array
from flawscope.common.wording import REVIEW
from flawscope.result import Verdict

GOOD_IMAGES, GENERATED_PARTS = "good images", "generated parts"
_TOP_PIXELS = 32  # two patches: a fixed number, so that more tiles do not dilute a small defect


@dataclass(frozen=True)
class Thresholds:
    levels: dict[str, float]  # for each check that is on, the raw score that is REVIEW on the users' scale
    source: str = GOOD_IMAGES
    early_exit: float = REVIEW  # on the users' scale. Below it a part is clean, and is not zoomed on.
    zoom_gain: float = 1  # brings a refined map to the scale of the coarse one
    gross: tuple[str, ...] = ()  # the checks for gross faults
    review: float = REVIEW  # the score from which a part does not pass

    def gain(self, check: str) -> float:
        return REVIEW / self.levels[check]

    def scaled(self, check: str, raw: Array) -> Array:
        """On the users' scale. A check for gross faults says little of a part that passes it, so there it fades."""
        share = raw / np.float32(self.levels[check])
        return np.float32(REVIEW) * (share * np.minimum(share, 1) if check in self.gross else share)

    def scores(self, raw: Mapping[str, float]) -> dict[str, float]:
        return {check: float(self.scaled(check, np.array(score))) for check, score in raw.items()}


def image_score(heat: Array, pixels: int = _TOP_PIXELS) -> float:
    count = min(pixels, heat.size)
    return float(np.partition(heat.ravel(), -count)[-count:].mean())


def reasons(scores: Mapping[str, float], review: float = REVIEW) -> tuple[str, ...]:
    """The checks that do not pass, worst first."""
    failed = (name for name in scores if decide(scores[name], review) != "pass")
    return tuple(sorted(failed, key=lambda name: -scores[name]))


def decide(score: float, review: float = REVIEW) -> Verdict:
    """In this order, a score that is not a number cannot pass."""
    if score < review:
        return "pass"
    return "review" if score < review / REVIEW else "reject"
