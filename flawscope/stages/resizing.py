"""The first graph: from a frame's own pixels to one tile for the encoder, and to all else that is asked of pixels."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from array_api_compat import array_namespace

from flawscope.arrays import Array
from flawscope.stages import foreground
from flawscope.stages.tensors import Named, over_squares

_CUBIC = -0.75  # Keys' a, as OpenCV has it
_GREY = (0.299, 0.587, 0.114)


@dataclass(frozen=True)
class Filter:
    """Resizing along one axis. Each patch's pixels are a small matrix times a few of the frame's."""

    span: slice  # of the frame
    taps: Array  # [patches, n], within the span
    weights: Array  # [patches, px, n]


@lru_cache(maxsize=256)
def filter_of(length: int, patches: int, patch_px: int, wanted: range, *, shrinks: bool) -> Filter:
    """For the `wanted` ones of the patches that `length` px become. Shrinking averages, so that every pixel counts."""
    scale, reach = length / (patches * patch_px), 0 if shrinks else 2
    starts = scale * (patch_px * np.array(wanted)[:, None] + np.arange(patch_px))
    taps = np.floor(starts[:, :1]).astype(np.int64) + np.arange(-reach, math.ceil(scale * patch_px) + 1 + reach)
    offsets = taps[:, None] - starts[..., None]
    if shrinks:
        weights = (np.minimum(offsets + 1, scale) - np.maximum(offsets, 0)).clip(0) / scale
    else:
        x = np.abs(offsets + (1 - scale) / 2)
        weights = np.where(
            x < 1, ((_CUBIC + 2) * x - _CUBIC - 3) * x**2 + 1, _CUBIC * (x - 1) * (x.clip(0, 2) - 2) ** 2
        )
    taps = taps.clip(0, length - 1)
    return Filter(slice(taps.min(), taps.max() + 1), taps - taps.min(), weights.astype(np.float32))


def tile(frame: Array, channels: Array, down_taps: Array, down: Array, across_taps: Array, across: Array) -> Named:
    """`frame` is uint8 [height, width, 1 or 3], and `channels` says which of those is red, green and blue.

    pixels: uint8 [1, height, width, 3]
    grey: uint8, at half that size, which takes the sensor's noise down
    highest, lowest: uint8 [rows / 2, columns / 2, 3], the shades of each square of four patches
    colours, edges: see stages.foreground
    """
    xp, (rows, patch_px, _), columns, depth = array_namespace(frame), down.shape, across.shape[0], frame.shape[2]
    height, width = rows * patch_px, columns * patch_px
    shorter = down @ xp.astype(frame.reshape(frame.shape[0], -1)[down_taps], xp.float32)
    turned = across @ shorter.reshape(height, -1).swapaxes(0, 1).reshape(frame.shape[1], -1)[across_taps]
    turned = (turned + 0.5).clip(0, 255).reshape(width, depth, height)
    turned = xp.astype(turned, xp.uint8)[:, channels]
    planes = xp.astype(turned.swapaxes(0, 1), xp.float32)

    half = xp.floor(over_squares(planes, 2, xp.sum) / 4 + 0.5)
    paired = half[:, : rows // 2 * patch_px, : columns // 2 * patch_px]
    highest, lowest = (xp.permute_dims(over_squares(paired, patch_px, x), (2, 1, 0)) for x in (xp.max, xp.min))
    shades = foreground.lab(xp.round(over_squares(planes, patch_px // 2, xp.mean)))
    return {
        "pixels": turned.reshape(-1, height).swapaxes(0, 1).reshape(1, height, width, 3),
        "grey": xp.astype(sum(share * half[i] for i, share in enumerate(_GREY)) + 0.5, xp.uint8),
        "highest": xp.astype(highest, xp.uint8),
        "lowest": xp.astype(lowest, xp.uint8),
        "colours": foreground.patch_colours(shades),
        "edges": foreground.edges(shades),
    }
