"""Telling a part from the smooth background around it, from pixels alone; and each patch's colour."""

import cv2
import numpy as np
from array_api_compat import array_namespace

from flawscope.arrays import Array
from flawscope.stages.tensors import over_3x3, squares

LIGHTNESS = 0.3  # Light varies far more than hue does.
# From linear sRGB to X, Y and Z, each as a share of D65's white.
_XYZ = ((0.433953, 0.376219, 0.189828), (0.212671, 0.715160, 0.072169), (0.017758, 0.109477, 0.872766))
_SQUARE = np.ones((3, 3), np.uint8)
_STRIDES = 3  # of the flood: 1, 2 and 4 pixels


def lab(planes: Array) -> Array:
    """From sRGB [3, height, width] up to 255, to CIELAB [height, width, 3]."""
    xp = array_namespace(planes)
    rgb = planes / 255
    linear = xp.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    xyz = xp.stack([sum(share * linear[i] for i, share in enumerate(row)) for row in _XYZ])
    x, y, z = xp.where(xyz > 0.008856, xyz ** (1 / 3), 7.787 * xyz + 16 / 116)
    return xp.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)], axis=2)


def patch_colours(shades: Array) -> Array:
    """[rows, columns, 3], from `lab` at two pixels to a patch."""
    xp, (height, width, _) = array_namespace(shades), shades.shape
    means = shades.reshape(height // 2, 2, width // 2, 2, 3).mean((1, 3))
    return xp.concat([LIGHTNESS * means[..., :1], means[..., 1:]], axis=2)


def edges(shades: Array) -> Array:
    """From `lab`: the length of the morphological gradient."""
    xp = array_namespace(shades)
    return xp.sqrt(squares(over_3x3(shades, xp.maximum) - over_3x3(shades, xp.minimum)))


def barrier(edges: Array) -> Array:
    """[rows, columns], from `edges`: the steepest one on the easiest way from the frame's border to each patch.

    It is near zero on a background, shadows and vignetting included, and high all over a part, even on its plain faces.
    """
    heights = edges.copy()
    heights[1:-1, 1:-1] = edges.max()
    flat, moves = heights.ravel(), []  # A move that wraps around a row's end crosses the border, and so gains nothing.
    for stride in (1, edges.shape[1]):
        steepest = edges.ravel()
        for reach in (stride, *(stride << n for n in range(_STRIDES - 1))):
            steepest = np.maximum(steepest[reach:], steepest[:-reach])
            moves.append((flat[len(flat) - len(steepest) :], flat[: len(steepest)], steepest))
    before = b""
    while before != (before := flat.tobytes()):
        for one, other, steepest in moves:
            np.minimum(one, np.maximum(other, steepest), out=one)
            np.minimum(other, np.maximum(one, steepest), out=other)
    # The gradient had widened the part.
    return cv2.resize(cv2.erode(heights, _SQUARE), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def silhouettes(barriers: list[Array]) -> list[Array] | None:
    """bool grids, by one threshold for all. None where no part stands out from a background, as in a texture."""
    logs = np.log1p(np.concatenate([each.ravel() for each in barriers]))
    level = cv2.threshold(cv2.convertScaleAbs(logs, alpha=50), 0, 1, cv2.THRESH_OTSU)[0]
    inside = 50 * logs > level + 0.5
    if not 0 < inside.mean() < 0.9 or logs[inside].mean() - logs[~inside].mean() < 1:
        return None
    return [50 * np.log1p(each) > level + 0.5 for each in barriers]
