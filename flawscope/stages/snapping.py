"""Snapping a small region to the pixels that stand out in it.

The encoder's attention spreads a flaw over the patches around it, so on the map a sharp spot looks some patches wider
than it is. Where its surroundings are even, the pixels show its true edge.
"""

import cv2
import numpy as np

from flawscope.arrays import Array
from flawscope.stages import regions

_LARGEST = 10  # patches across
_HALO = 3  # patches
_MOST = 32  # regions, so that the time for one part is bounded
_DISTINCT = 2  # how many times further from the surroundings' colour a flaw lies than any of them
_EDGE = 0.4  # of that distance


def snapped(mask: Array, coarse: Array, frame: Array, patch_px: float) -> Array:
    """`mask`, with each region of `coarse` that holds a distinct flaw replaced by that. All have the frame's size."""
    margin, small = max(2, round(patch_px)), 0
    for (left, top, right, bottom), points_xy in regions.pieces(coarse):
        if min(right - left, bottom - top) > _LARGEST * patch_px or (small := small + 1) > _MOST:
            continue
        left, top = max(0, left - margin), max(0, top - margin)
        at = (slice(top, bottom + margin), slice(left, right + margin))
        region = np.zeros(coarse[at].shape, bool)
        region[points_xy[:, 1] - top, points_xy[:, 0] - left] = True
        if (flaw := _distinct(frame[at], region, ~coarse[at], margin)) is not None:
            near = cv2.dilate(region.view(np.uint8), np.ones((margin,) * 2, np.uint8)).view(bool) & (
                region | ~coarse[at]
            )
            mask[at] = mask[at] & ~near | flaw
    return mask


def _distinct(pixels: Array, region: Array, clear: Array, margin: int) -> Array | None:
    around = cv2.dilate(region.view(np.uint8), np.ones((margin | 1,) * 2, np.uint8)).view(bool) & clear
    if not around.any():
        return None
    smooth = np.atleast_3d(cv2.GaussianBlur(pixels.astype(np.float32), (0, 0), max(0.5, margin / 20)))
    distances = np.abs(smooth - np.median(smooth[around], axis=0)).max(axis=2)
    noise, peak = np.quantile(distances[around], 0.99), distances[region].max()
    if peak <= _DISTINCT * noise + 2:
        return None
    labels = cv2.connectedComponents((region & (distances > max(noise, _EDGE * peak))).view(np.uint8))[1]
    flaw: Array = np.isin(labels, np.unique(labels[region & (distances > (1 + _EDGE) / 2 * peak)])).view(np.uint8)
    flaw = cv2.morphologyEx(flaw, cv2.MORPH_CLOSE, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (margin | 1,) * 2))
    # Where the region reaches further than attention explains, the flaw has a fainter part too.
    reach = cv2.distanceTransform(1 - flaw, cv2.DIST_L2, 3)[region].max()
    return flaw.view(bool) if reach <= _HALO * margin else None
