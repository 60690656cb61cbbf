"""What the good images say about the camera, and bringing any frame to 8 bits by it."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from flawscope.arrays import Array
from flawscope.errors import ImageError

_BLANK = 2  # grey levels, once noise is averaged away
_SENSOR_WHITES = (255, 1023, 4095, 16383, 65535)


@dataclass(frozen=True)
class Frame:
    """The little that is kept of an image to learn the camera from."""

    size_hw: tuple[int, int]
    is_16_bit: bool
    peak: int
    mean: float

    @classmethod
    def of(cls, pixels: Array) -> "Frame":
        mean = float(pixels[::8, ::8].mean())
        return cls((pixels.shape[0], pixels.shape[1]), pixels.dtype == np.uint16, int(pixels.max()), mean)


@dataclass(frozen=True)
class Camera:
    typical_hw: tuple[int, int]
    fixed_size: bool  # whether two or more good images all share that size
    white: int | None  # in a 16-bit frame: 4095 from a 12-bit sensor. Without good images, each frame has its own.
    peak: float  # how bright the good images get, from 0 to 1


ANY_CAMERA = Camera((1024, 1024), fixed_size=False, white=None, peak=0)


def learn_camera(frames: Sequence[Frame]) -> Camera:
    if not frames:
        return ANY_CAMERA
    by_shape = sorted((frame.size_hw for frame in frames), key=lambda size: (size[1] / size[0], size))
    white = _SENSOR_WHITES[-1]
    if deep := sorted(frame.peak for frame in frames if frame.is_16_bit):
        # Glints may pass the usual peak. A file of another depth passes it by far more, and must not set the range.
        brightest = max(peak for peak in deep if peak <= 3.9 * deep[len(deep) // 2])
        white = _white_for(brightest)
    peak = float(np.median([frame.peak / (white if frame.is_16_bit else 255) for frame in frames]))
    return Camera(by_shape[len(by_shape) // 2], len(frames) > 1 and len(set(by_shape)) == 1, white, peak)


def _white_for(peak: int) -> int:
    return next(level for level in _SENSOR_WHITES if level >= peak)


def depth_fits(frame: Frame, camera: Camera) -> bool:
    """A 16-bit file does not say how many bits its sensor had. Two bits more or fewer is a factor of four."""
    if camera.white is None or not frame.is_16_bit:
        return True
    too_dark = frame.peak < camera.peak * camera.white / 3.5
    too_bright = frame.peak > 2 * camera.white and frame.mean > camera.white / 2
    return not (too_dark or too_bright)


def same_shape(first_hw: Sequence[int], second_hw: Sequence[int]) -> bool:
    """The same view at another resolution keeps its shape, to within the rounding of each side."""
    return abs(first_hw[0] * second_hw[1] - first_hw[1] * second_hw[0]) <= max(sum(first_hw), sum(second_hw))


def to_8_bit(pixels: Array, camera: Camera, name: str, recipe: str) -> Array:
    """The frame as uint8, or an ImageError if it cannot be from the recipe's camera."""
    (height, width), (usual_h, usual_w) = pixels.shape[:2], camera.typical_hw
    if camera.fixed_size and not same_shape((height, width), camera.typical_hw):
        raise ImageError(
            f'{name} is {width}×{height}, but recipe "{recipe}" was enrolled on {usual_w}×{usual_h} images. '
            "Check the camera, or enroll again."
        )
    if pixels.dtype == np.uint8:
        return pixels
    frame = Frame.of(pixels)
    white = camera.white or _white_for(frame.peak)
    if not depth_fits(frame, camera):
        raise ImageError(
            f"{name} has 16-bit values up to {frame.peak} ({frame.peak.bit_length()} bits), but the good images of "
            f'recipe "{recipe}" reach about {round(camera.peak * white)} on that scale. '
            "Check the camera's bit depth and the light, or enroll on images like this one."
        )
    return cv2.convertScaleAbs(pixels, alpha=255 / white)


def require_content(frame: Array, name: str) -> None:
    """With no good image to compare with, a frame that shows nothing would pass, as it shows no defect."""
    small = cv2.resize(frame, (64, 64), interpolation=cv2.INTER_AREA)
    if np.ptp(small, axis=(0, 1)).max() <= _BLANK:
        raise ImageError(f"{name} is blank: it is one even shade. Check the camera, its cap and the light.")
