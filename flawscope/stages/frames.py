"""What the good images say about the camera, and bringing any frame to 8 bits by it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from flawscope.arrays import Array
from flawscope.errors import ImageError

_BLANK = 2  # grey levels, once noise is averaged away
_FULL_SCALES = (1, 255, 1023, 4095, 16383, 65535)  # the white of floats, and of sensors of 8 to 16 bits
_NARROW = 1 / 4  # Values that span less of their full scale are stretched.
_HEADROOM = 1 / 4  # of the good images' span, on either side, so that a hotter or deeper spot still shows
_LEAST_SPAN = 64  # of whole numbers. Stretching less would only show their steps.
_STRAY = 2  # spans. A good image that lies further from the usual one must not set the range.


@dataclass(frozen=True)
class Frame:
    """The little that is kept of an image to learn the camera from."""

    size_hw: tuple[int, int]
    dtype: str
    low: float  # These three leave out dead and hot pixels, and the holes of a height map.
    middle: float
    high: float
    peak: float

    @classmethod
    def of(cls, pixels: Array) -> "Frame":
        step = 1 + math.isqrt(pixels.size >> 16)
        sample = pixels[::step, ::step]
        valid = sample[np.abs(sample) < 1e30] if pixels.dtype == np.float32 else sample
        low, middle, high = np.quantile(valid, (0.001, 0.5, 0.999)).tolist() if valid.size else (math.nan,) * 3
        peak = high if pixels.dtype == np.float32 else float(pixels.max())
        return cls((pixels.shape[0], pixels.shape[1]), pixels.dtype.name, low, middle, high, peak)


@dataclass(frozen=True)
class Camera:
    typical_hw: tuple[int, int]
    fixed_size: bool  # whether two or more good images all share that size
    # Of a frame that is not 8-bit: 0 and 4095 from a 12-bit sensor. Without good images, each frame has its own.
    black: float = 0
    white: float | None = None
    peak: float = 0  # how bright the good images get, from 0 to 1
    narrow: bool = False  # whether they use only a band of their scale, as thermal, X-ray and height images do
    floats: bool = False


ANY_CAMERA = Camera((1024, 1024), fixed_size=False)


def learn_camera(frames: Sequence[Frame]) -> Camera:
    if not frames:
        return ANY_CAMERA
    by_shape = sorted((frame.size_hw for frame in frames), key=lambda size: (size[1] / size[0], size))
    camera = Camera(by_shape[len(by_shape) // 2], len(frames) > 1 and len(set(by_shape)) == 1, white=_FULL_SCALES[-1])
    if deep := [frame for frame in frames if frame.dtype != "uint8" and math.isfinite(frame.middle)]:
        camera = _with_range(camera, deep, may_stretch=2 * len(deep) > len(frames))
    peaks = [frame.peak / (255 if frame.dtype == "uint8" else camera.white or 1) for frame in frames]
    return replace(camera, peak=float(np.median(np.nan_to_num(peaks))))


def _with_range(camera: Camera, deep: Sequence[Frame], *, may_stretch: bool = True) -> Camera:
    usual = sorted(deep, key=lambda frame: (frame.peak, frame.low, frame.high))[len(deep) // 2]
    floats = usual.dtype == "float32"
    # Glints may pass the usual peak. A file of another depth passes it by far more, and must not set the range.
    brightest = max(frame.peak for frame in deep if frame.peak <= max(3.9 * usual.peak, usual.peak))
    scale = next((level for level in _FULL_SCALES[not floats :] if level >= brightest), math.inf)
    span = usual.high - usual.low
    if math.isfinite(scale) and ((span >= _NARROW * scale and usual.low >= 0) or not may_stretch):
        return replace(camera, white=scale, floats=floats)
    reach = _STRAY * max(span, float(np.median([abs(frame.middle - usual.middle) for frame in deep])))
    near = [frame for frame in deep if usual.low - reach <= frame.low and frame.high <= usual.high + reach]
    low, high = min(frame.low for frame in near), max(frame.high for frame in near)
    room = max(_HEADROOM * (high - low), 1e-6 * abs(high) + 1e-30 if floats else (_LEAST_SPAN - high + low) / 2)
    black = low - room if floats else max(low - room, 0)
    return replace(camera, black=black, white=high + room, narrow=True, floats=floats)


def misfit(frame: Frame, camera: Camera) -> str | None:
    """Why its values cannot be from this camera."""
    if not math.isfinite(frame.middle):
        return "holds no numbers"
    if camera.white is None:
        return None
    if camera.narrow:
        if frame.dtype != "uint8" and camera.black <= frame.middle <= camera.white:
            return None
        told = "8-bit values" if frame.dtype == "uint8" else f"values from {frame.low:.6g} to {frame.high:.6g}"
        return f"has {told}, but the good images lie between {camera.black:.6g} and {camera.white:.6g}"
    if frame.dtype == "uint8":
        return None
    if (frame.dtype == "float32") != camera.floats:
        kinds = ["whole-number", "floating-point"]
        return f"has {kinds[not camera.floats]} pixels, but the good images have {kinds[camera.floats]} ones"
    # A 16-bit file does not say how many bits its sensor had. Two bits more or fewer is a factor of four.
    too_dark = frame.peak < camera.peak * camera.white / 3.5
    too_bright = frame.peak > 2 * camera.white and frame.middle > camera.white / 2
    if not too_dark and not too_bright:
        return None
    told = f"values up to {frame.peak:.6g}"
    told = told if camera.floats else f"16-bit {told} ({int(frame.peak).bit_length()} bits)"
    return f"has {told}, but the good images reach about {camera.peak * camera.white:.5g} on that scale"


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
    if pixels.dtype == np.uint8 and not camera.narrow:
        return pixels
    frame = Frame.of(pixels)
    if cause := misfit(frame, camera):
        raise ImageError(
            f'{name} {cause}. Check the camera\'s bit depth and the light, or enroll "{recipe}" on such images.'
        )
    if camera.white is None:
        own = _with_range(camera, [frame])
        stretched = scaled(pixels, own)
        return np.zeros_like(stretched) if own.narrow and _is_noise(stretched) else stretched
    return scaled(pixels, camera)


def _is_noise(frame: Array) -> bool:
    """Averaging takes white noise down by the root of the number of pixels, and a picture by far less."""
    small = cv2.resize(frame, None, fx=1 / 4, fy=1 / 4, interpolation=cv2.INTER_AREA)
    return bool(4 * small.std() < 1.1 * frame.std())


def scaled(pixels: Array, camera: Camera) -> Array:
    """As uint8, by the range of a camera that has one."""
    if pixels.dtype == np.uint8 or camera.white is None:
        return pixels
    if not camera.narrow and not camera.floats:
        return cv2.convertScaleAbs(pixels, alpha=255 / camera.white)
    shades = np.clip(pixels, camera.black, camera.white, dtype=np.float32) - np.float32(camera.black)
    return cv2.convertScaleAbs(np.nan_to_num(shades, copy=False), alpha=255 / (camera.white - camera.black))


def require_content(frame: Array, name: str) -> None:
    """With no good image to compare with, a frame that shows nothing would pass, as it shows no defect."""
    small = cv2.resize(frame, (64, 64), interpolation=cv2.INTER_AREA)
    if np.ptp(small, axis=(0, 1)).max() <= _BLANK:
        raise ImageError(f"{name} is blank: it is one even shade. Check the camera, its cap and the light.")
