"""Other views of a good image: how the same part could look in the next photograph."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from flawscope.arrays import Array

# Orders in which any first few are spread well, since a large set of good images gets few views of each.
_TURNS = (180, 90, 270, 45, 225, 135, 315)
_TILTS = (1.5, -1.5, 0, 3, -3, 0.7, -0.7)
_MIRRORS = (1, 0, None, -1, 1, None, 0)  # as cv2.flip names them
_EXPOSURES = (-1, 1, 0, -0.5, 0.5, 0, 0)  # powers of the light's range
_SHIFTS = ((7, 7), (-7, 3), (3, -7), (-4, -4), (10, -3), (-3, 10), (0, 7))  # px, mostly parts of a patch
DISTURBANCES = 7
_LEAST_LIGHT, _MOST_LIGHT = 1.2, 2.0  # Lamps age, even where the good images were all taken in one minute.
_UNSEEN = 2  # over the number of images: a few cannot show how the light varies


@dataclass(frozen=True)
class Variation:
    """How good parts differ from one photograph to the next."""

    rotates: bool = False
    flips: bool = False
    light: float = _LEAST_LIGHT  # the factor by which a frame may be brighter or darker


def light_range(brightnesses: Sequence[float]) -> float:
    logs = np.log(np.maximum(brightnesses, 1))
    least = np.clip(1 + _UNSEEN / len(logs), _LEAST_LIGHT, _MOST_LIGHT)
    return float(np.clip(np.exp(2 * logs.std()), least, _MOST_LIGHT))


def view(pixels: Array, number: int, variation: Variation, image: int = 0) -> Array:
    """View 0 is the image itself. The others are shifted, lit differently, tilted or turned, and perhaps mirrored."""
    if number == 0:
        return pixels
    lap, i = divmod(number - 1, len(_TURNS))
    if variation.flips and (mirror := _MIRRORS[i - lap]) is not None:
        pixels = cv2.flip(pixels, mirror)
    height, width = pixels.shape[:2]
    angle = _TURNS[i] + 22.5 * lap if variation.rotates else _TILTS[i - 2 * lap]
    move: Array = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), angle, 1)
    # Each image has the shifts in another order and direction, so that together they have every part of a patch.
    move[:, 2] += np.array(_SHIFTS[(i + image) % len(_SHIFTS)])[:: (-1) ** (image // 2)] * (-1) ** (lap + image)
    # A mirrored border looks like more of the scene. A repeated one, which is what software that aligns frames gives,
    # leaves streaks like scratches: only a view that stays level has it, where they stay in the frame's rim.
    border = cv2.BORDER_REPLICATE if (abs(angle) < 2 or angle == 180) and i % 2 == 0 else cv2.BORDER_REFLECT
    moved = cv2.warpAffine(pixels, move, (width, height), flags=cv2.INTER_CUBIC, borderMode=border)
    return cv2.convertScaleAbs(moved, alpha=variation.light ** _EXPOSURES[i - 3 * lap])


def share_out(images: int, budget: int, most: int) -> list[tuple[int, int]]:
    """About `budget` pairs of an image and one of `most` views. Each has view 0, and they take turns at the rest."""
    each = int(np.clip(budget // images, 1, most))
    return [(i, n and 1 + (n + i * (each - 1)) % (most - 1)) for i in range(images) for n in range(each)]


def disturbed(pixels: Array, number: int) -> Array:
    """What happens on any line, and must not fail a part: the lamp changes, the fixture slips, the file is a JPEG."""
    height, width = pixels.shape[:2]
    if (kind := number % DISTURBANCES) < 3:
        gain = np.array([1.15, 0.85, (1.03, 1, 0.97)][kind], np.float32)
        return (
            np.clip((pixels if pixels.ndim == 3 else pixels[..., None]) * gain + 0.5, 0, 255).astype(np.uint8).squeeze()
        )
    if kind < 5:
        return cv2.imdecode(cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 75])[1], cv2.IMREAD_UNCHANGED)
    step = round(0.02 * min(height, width)) * (-1) ** kind
    move = np.array([[1.0, 0, step], [0, 1, step]])
    return cv2.warpAffine(pixels, move, (width, height), borderMode=cv2.BORDER_REPLICATE)
