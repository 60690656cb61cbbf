"""Square float32 fields that parts are drawn from: noise, coordinates and strokes."""

from collections.abc import Sequence
from typing import TypeVar

import cv2
import numpy as np
from numpy.random import Generator

from flawscope.arrays import Array

T = TypeVar("T")


def pick(rng: Generator, options: Sequence[T]) -> T:
    return options[int(rng.integers(len(options)))]


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def coordinates(size: int) -> tuple[Array, Array]:
    """x and y of each pixel, from -0.5 to 0.5."""
    steps = np.linspace(-0.5, 0.5, size, dtype=np.float32)
    x, y = np.meshgrid(steps, steps)
    return x, y


def noise(rng: Generator, size: int, cells: float, cells_y: float | None = None) -> Array:
    """Smooth noise of about unit variance, with `cells` independent values across (and `cells_y` down)."""
    shape = [int(np.clip(count, 2, size)) for count in (cells_y or cells, cells)]
    return cv2.resize(rng.standard_normal(shape, np.float32), (size, size), interpolation=cv2.INTER_CUBIC)


def fractal(rng: Generator, size: int, cells: float, falloff: float = 0.55) -> Array:
    field = noise(rng, size, cells)
    for octave in (1, 2, 3):
        field += falloff**octave * noise(rng, size, cells * 2.2**octave)
    return field / 1.2


def blur(field: Array, sigma: float) -> Array:
    if sigma > 6:  # A wide kernel is slow, and its result is smooth enough to be computed small.
        small = cv2.resize(field, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
        return cv2.resize(blur(small, sigma / 4), field.shape[1::-1], interpolation=cv2.INTER_LINEAR)
    return cv2.GaussianBlur(field, (0, 0), max(sigma, 0.1))


def step(field: Array, softness: float) -> Array:
    """0 where the field is negative and 1 where it is positive, with a ramp `softness` wide between."""
    return np.clip(field / softness + 0.5, 0, 1).astype(np.float32)


def depth_inside(alpha: Array) -> Array:
    """Each pixel's distance in px to the nearest pixel outside the shape."""
    distance = cv2.distanceTransform((alpha > 0.5).astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    return np.minimum(distance, len(alpha))


def polygon(size: int, corners_xy: Array) -> Array:
    canvas = np.zeros((size, size), np.uint8)
    cv2.fillPoly(canvas, [np.rint(corners_xy * 8).astype(np.int32)], (255,), cv2.LINE_AA, shift=3)
    return canvas.astype(np.float32) / 255


def strokes(size: int, paths_xy: Sequence[Array], width: float) -> Array:
    canvas = np.zeros((size, size), np.uint8)
    paths = [np.rint(path * 8).astype(np.int32) for path in paths_xy]
    cv2.polylines(canvas, paths, False, (255,), max(1, round(width)), cv2.LINE_AA, shift=3)
    return canvas.astype(np.float32) / 255


def wander(rng: Generator, centre_xy: Array, length: float, *, bend: float, jitter: float, angle: float) -> Array:
    """A path through `centre_xy`. `bend` curves it smoothly and `jitter` makes it jagged; both are in radians."""
    heading = angle + np.cumsum(rng.normal(rng.normal(0, bend), bend, 16)) + rng.normal(0, jitter, 16)
    path = np.cumsum(np.stack([np.cos(heading), np.sin(heading)], axis=1) * length / 16, axis=0)
    return path - path[8] + centre_xy


def blob(rng: Generator, size: int, centre_xy: Array, radius: float, *, angular: bool = False) -> Array:
    """An irregular patch: a shard with straight sides, or a rounded drop."""
    count = int(rng.integers(4, 9)) if angular else 48
    angles = (np.arange(count) + rng.uniform(0, 0.9 * angular, count)) * 2 * np.pi / count
    waves = sum(rng.normal(0, 0.3 / k) * np.cos(k * angles + rng.uniform(0, 7)) for k in range(2, 9))
    stretch = np.sqrt(log_uniform(rng, 1, 4))
    points = radius * np.exp(waves) * (np.cos(angles) * stretch + 1j * np.sin(angles) / stretch)
    points = points * np.exp(1j * rng.uniform(0, np.pi))
    return polygon(size, np.stack([points.real, points.imag], axis=1) + centre_xy)
