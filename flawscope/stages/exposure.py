"""Whether the camera works: a frame that is black, saturated or badly blurred, beside the good images."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

import cv2
import numpy as np

from flawscope.arrays import Array

_SHADOW, _HIGHLIGHT = 0.01, 0.995  # quantiles
_BLACK = 0.25  # of the darkest good image's highlights
_CLIPPED, _MORE_CLIPPED = 250, 0.25  # a shade; the share of the unclipped pixels that must have reached it
# More white alone may be another pattern, or a light background. Too much light also lifts the shadows.
_BRIGHTER, _NOISE = 1.5, 4
_BLURRED = 0.25  # of the least sharp good image's fine detail
_LEAST_DETAIL = 0.01  # Good images with less show nothing that could blur.


@dataclass(frozen=True)
class Exposure:
    shadow: float
    highlight: float
    clipped: float  # the share of the frame
    detail: float  # the strength of fine detail, over the mean shade

    @classmethod
    def of(cls, half: Array) -> "Exposure":
        """From the working image in grey. Halving it has kept the sensor's noise from passing for detail."""
        below = cv2.calcHist([half], [0], None, [256], [0, 256]).ravel().cumsum(dtype=float) / half.size
        detail = cv2.meanStdDev(cv2.Laplacian(half, cv2.CV_16S))[1].item() / (cv2.mean(half)[0] + 1)
        shadow, highlight = np.searchsorted(below, (_SHADOW, _HIGHLIGHT)).tolist()
        return cls(shadow, highlight, float(1 - below[_CLIPPED - 1]), detail)


UNLIMITED = Exposure(shadow=255, highlight=0, clipped=1, detail=0)


def limits_of(good: Sequence[Exposure]) -> Exposure:
    """The worst of the good images, each way."""
    shadows, highlights, clipped, details = zip(*map(astuple, good), strict=True)
    return Exposure(max(shadows), min(highlights), max(clipped), min(details))


def fault(seen: Exposure, limits: Exposure, *, enlarged: bool = False) -> str | None:
    """What is wrong, and what to check. A frame that had to be `enlarged` is soft through no fault of the lens."""
    if seen.highlight < _BLACK * limits.highlight:
        return "is nearly black. Check the camera, its cap, its exposure and the light."
    brighter = seen.shadow >= min(_BRIGHTER * limits.shadow + _NOISE, _CLIPPED) > limits.shadow
    if brighter and seen.clipped > limits.clipped + _MORE_CLIPPED * (1 - limits.clipped):
        return f"is saturated: {seen.clipped:.0%} of it is white. Check the camera's exposure and the light."
    if not enlarged and limits.detail > _LEAST_DETAIL and seen.detail < _BLURRED * limits.detail:
        return "is badly blurred, or blank. Check the camera's focus and lens, and that the part is at rest."
    return None
