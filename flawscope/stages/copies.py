"""Telling which good images show the very same part, so that one cannot vouch for another in leave-one-out."""

from collections.abc import Sequence

import cv2
import numpy as np

from flawscope.arrays import Array

_SIDE = 160
_SAME = 0.98  # correlation of aligned detail
_TRIED = 3  # An image is aligned only with the few earlier ones that look most like it.


def thumbnail(pixels: Array) -> Array:
    """The image's detail, free of its exposure and of sensor noise."""
    small = cv2.resize(pixels, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).astype(np.float32)
    grey = small.mean(axis=2) if small.ndim == 3 else small
    return cv2.GaussianBlur(grey, (0, 0), 0.8) - cv2.GaussianBlur(grey, (0, 0), 3)


def likeness(first: Array, second: Array) -> float:
    """The correlation of two thumbnails after the second is moved onto the first."""
    (dx, dy), _ = cv2.phaseCorrelate(first.copy(), second.copy(), cv2.createHanningWindow((_SIDE, _SIDE), cv2.CV_32F))
    margin = _SIDE // 10  # A shifted frame has other content along its borders.
    start = np.array([[1, 0, dx + margin], [0, 1, dy + margin]], np.float32)
    stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30, 1e-4)
    try:
        middle = first[margin:-margin, margin:-margin]
        return cv2.findTransformECC(middle, second, start, cv2.MOTION_EUCLIDEAN, stop, np.empty(0, np.uint8), 1)[0]
    except cv2.error:  # how OpenCV says that they do not align
        return float(np.allclose(first, second, atol=0.5))


def group_copies(thumbnails: Sequence[Array]) -> list[int]:
    """A part number for each image, counting from 0 in order of first appearance."""
    # The spectrum's magnitude does not change when the part shifts.
    spectra = np.stack([np.abs(np.fft.rfft2(image)).astype(np.float32).ravel() for image in thumbnails])
    spectra /= np.linalg.norm(spectra, axis=1, keepdims=True) + 1e-9
    parts: list[int] = []
    for i, image in enumerate(thumbnails):
        alike = np.argsort(spectra[:i] @ spectra[i])[::-1][:_TRIED]
        twins = (parts[j] for j in alike if likeness(thumbnails[j], image) >= _SAME)
        parts.append(next(twins, max(parts, default=-1) + 1))
    return parts
