"""Telling which good images show the very same part, so that one cannot vouch for another in leave-one-out.

Parts from one mould share their outline and their print. Only photographs of one part share its faint grain too.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from flawscope.arrays import Array

_SIDE = 160
_ALIKE = 0.98  # correlation of aligned detail, which edges dominate
_SAME = 0.9  # correlation of the faintest detail
_TRIED = 2  # An image is aligned only with the few earlier ones that look most like it.
_MARGIN = _SIDE // 10  # A shifted frame has other content along its borders.


def thumbnail(pixels: Array) -> Array:
    """The image's detail, free of its exposure and of most sensor noise."""
    small = cv2.resize(pixels, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).astype(np.float32)
    grey = small.mean(axis=2) if small.ndim == 3 else small
    return cv2.GaussianBlur(grey, (0, 0), 0.8) - cv2.GaussianBlur(grey, (0, 0), 3)


def likeness(first: Array, second: Array) -> float:
    """The correlation of two thumbnails' grain, after the second is moved onto the first. 0 if they are not alike."""
    (dx, dy), _ = cv2.phaseCorrelate(first.copy(), second.copy(), cv2.createHanningWindow((_SIDE, _SIDE), cv2.CV_32F))
    start = np.array([[1, 0, dx + _MARGIN], [0, 1, dy + _MARGIN]], np.float32)
    stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 15, 1e-4)
    middle = first[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
    try:
        alike, move = cv2.findTransformECC(middle, second, start, cv2.MOTION_EUCLIDEAN, stop, np.empty(0, np.uint8), 1)
    except cv2.error:  # how OpenCV says that they do not align
        return float(np.allclose(first, second, atol=0.01))
    if alike < _ALIKE:
        return 0
    moved = cv2.warpAffine(second, move, middle.shape, flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP)
    a, b = _grain(middle), _grain(moved)
    return float((a * b).sum() / np.sqrt((a * a).sum() * (b * b).sum() + 1e-9))


def _grain(detail: Array) -> Array:
    """Each place counts about the same, whether it holds an edge or a mottle of one grey level."""
    fine = detail - cv2.GaussianBlur(detail, (0, 0), 1.5)
    return fine / np.sqrt(cv2.GaussianBlur(fine * fine, (0, 0), 1.5) + 0.01)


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
