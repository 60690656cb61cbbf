"""Plain flaws, drawn onto a good image. Their scores show how far real ones may lie from the good parts'."""

import cv2
import numpy as np

from flawscope.arrays import Array


def place_on_part(barrier: Array, counted: Array, rng: np.random.Generator) -> Array:
    """x and y in fractions of the frame, well inside the part. Both grids are as in stages.foreground."""
    inside = cv2.erode(np.where(counted, barrier, 0), np.ones((3, 3), np.uint8), borderValue=(0,))
    places = np.argwhere(inside >= inside.max() / 2)
    return ((rng.choice(places) + rng.random(2)) / barrier.shape)[::-1]


def spot(pixels: Array, at_xy: Array, size_px: float, contrast: float) -> Array:
    """A round spot of that diameter. It goes that share of the way to black, or to white where the part is dark."""
    height, width = pixels.shape[:2]
    x, y = np.multiply(at_xy, (width, height))
    reach = size_px / 2 + 1
    rows, columns = (
        slice(max(0, int(at - reach)), min(side, int(at + reach) + 1)) for at, side in ((y, height), (x, width))
    )
    down, across = np.mgrid[rows, columns] + 0.5
    cover = contrast * np.clip(size_px / 2 + 0.5 - np.hypot(across - x, down - y), 0, 1)
    drawn, under = pixels.copy(), pixels[rows, columns].astype(np.float32)
    shade = 0 if under.mean() > 85 else 255
    drawn[rows, columns] = np.rint(under + (shade - under) * (cover if pixels.ndim == 2 else cover[..., None]))
    return drawn
