"""Whether the camera works: a frame that is black, saturated or badly blurred, beside the good images."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from flawscope.arrays import Array

_QUANTILES = (*np.linspace(0.04, 0.96, 24), 0.995)
_BLACK = 0.25  # of the darkest good image's highlights
_CLIPPED, _MORE_CLIPPED = 250, 0.25  # a shade; the share of the unclipped pixels that must have reached it
# A light ground clips under a slightly brighter lamp, so the shades that are far from white must have risen too.
_FAR_FROM_WHITE, _BRIGHTER = 160, 1.5
_BLURRED = 0.25  # of the least sharp good image's fine detail
_LEAST_DETAIL = 0.01  # Good images with less show nothing that could blur.


@dataclass(frozen=True)
class Exposure:
    shades: tuple[float, ...]  # at _QUANTILES
    clipped: float  # the share of the frame
    detail: float  # the strength of fine detail, over the mean shade

    @classmethod
    def of(cls, working: Array) -> "Exposure":
        """From the RGB working image. Halving it keeps the sensor's noise from passing for detail."""
        half = cv2.resize(cv2.cvtColor(working, cv2.COLOR_RGB2GRAY), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        below = cv2.calcHist([half], [0], None, [256], [0, 256]).ravel().cumsum(dtype=float) / half.size
        detail = cv2.meanStdDev(cv2.Laplacian(half, cv2.CV_16S))[1].item() / (cv2.mean(half)[0] + 1)
        return cls(tuple(np.searchsorted(below, _QUANTILES).tolist()), float(1 - below[_CLIPPED - 1]), detail)


@dataclass(frozen=True)
class Limits:
    """The worst of the good images, each way."""

    highlight: float
    shades: tuple[float, ...]
    clipped: float
    detail: float


def learn(good: Sequence[Exposure]) -> Limits:
    shades = np.array([each.shades for each in good])
    clipped, detail = max(each.clipped for each in good), min(each.detail for each in good)
    return Limits(float(shades[:, -1].min()), tuple(shades.max(axis=0).tolist()), clipped, detail)


def fault(seen: Exposure, limits: Limits, *, enlarged: bool = False) -> str | None:
    """What is wrong, and what to check. A frame that had to be `enlarged` is soft through no fault of the lens."""
    if seen.shades[-1] < _BLACK * limits.highlight:
        return "is nearly black. Check the camera, its cap, its exposure and the light."
    gains = [
        now / (usual + 1) for now, usual in zip(seen.shades, limits.shades, strict=True) if usual < _FAR_FROM_WHITE
    ]
    brighter = np.median(gains) > _BRIGHTER if gains else seen.clipped > _QUANTILES[-1]
    if brighter and seen.clipped > limits.clipped + _MORE_CLIPPED * (1 - limits.clipped):
        return f"is saturated: {seen.clipped:.0%} of it is white. Check the camera's exposure and the light."
    if not enlarged and limits.detail > _LEAST_DETAIL and seen.detail < _BLURRED * limits.detail:
        return "is badly blurred, or blank. Check the camera's focus and lens, and that the part is at rest."
    return None
