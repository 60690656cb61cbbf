"""Telling a part from the smooth background around it, from pixels alone; and each patch's colour."""

import cv2
import numpy as np

from flawscope.arrays import Array

_LIGHTNESS = 0.3  # Light varies far more than hue does.
_BLACK = 16 * _LIGHTNESS  # With this added to L, a change of light scales all three axes alike.
_DARK = np.array([_BLACK, 0, 0], np.float32)
_LIGHT = 1.5  # the most by which it does so
_SQUARE, _CROSS = (cv2.getStructuringElement(shape, (3, 3)) for shape in (cv2.MORPH_RECT, cv2.MORPH_CROSS))


def lab(rgb: Array, patch_px: int) -> Array:
    """float32 CIELAB, at two pixels to a patch."""
    size_wh = [2 * side // patch_px for side in rgb.shape[1::-1]]
    return cv2.cvtColor(cv2.resize(rgb, size_wh, interpolation=cv2.INTER_AREA) / np.float32(255), cv2.COLOR_RGB2LAB)


def _halved(values: Array) -> Array:
    return cv2.resize(values, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def patch_colours(shades: Array) -> Array:
    """[rows, columns, 3], from `lab`."""
    return _halved(shades) * np.array([_LIGHTNESS, 1, 1], np.float32)


def colour_gaps(colours: Array, neighbours: Array) -> Array:
    """From each patch's colour to the nearest of its [rows, columns, n, 3] neighbours', in the light of this frame."""
    light = np.median((neighbours[..., 0, 0] + _BLACK) / (colours[..., 0] + _BLACK)).clip(1 / _LIGHT, _LIGHT)
    offsets = neighbours - (light * (colours + _DARK) - _DARK)[:, :, None].astype(np.float32)
    return np.sqrt(np.einsum("ijkc,ijkc->kij", offsets, offsets).min(axis=0))


def barrier(shades: Array) -> Array:
    """[rows, columns], from `lab`: the steepest edge on the easiest way from the frame's border to each patch.

    It is near zero on a background, shadows and vignetting included, and high all over a part, even on its plain faces.
    """
    edges = np.linalg.norm(cv2.morphologyEx(shades, cv2.MORPH_GRADIENT, _SQUARE), axis=2)
    heights = edges.copy()
    heights[1:-1, 1:-1] = edges.max()
    while not np.array_equal(heights, lower := np.maximum(cv2.erode(heights, _CROSS), edges)):
        heights = lower
    return _halved(cv2.erode(heights, _SQUARE))  # The gradient had widened the part.


def silhouettes(barriers: list[Array]) -> list[Array] | None:
    """bool grids, by one threshold for all. None where no part stands out from a background, as in a texture."""
    logs = np.log1p(np.concatenate([each.ravel() for each in barriers]))
    level = cv2.threshold(cv2.convertScaleAbs(logs, alpha=50), 0, 1, cv2.THRESH_OTSU)[0]
    inside = 50 * logs > level + 0.5
    if not 0 < inside.mean() < 0.9 or logs[inside].mean() - logs[~inside].mean() < 1:
        return None
    return [50 * np.log1p(each) > level + 0.5 for each in barriers]
