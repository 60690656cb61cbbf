"""From the defects that a recipe was taught to the filters that find their like."""

from collections.abc import Iterable

import cv2
import numpy as np

from flawscope.arrays import Array
from flawscope.calibration.augment import GoodParts, described
from flawscope.inference.coarse import Preprocessed, Scorer, coarse_map, find_boxes
from flawscope.stages import augmentations, fusion, memory_bank, taught, tiles, verdict

_VIEWS = 4
_FOLDS = 8


def filters(
    flawed: Iterable[tuple[Preprocessed, Array | None]], good: GoodParts, scorer: Scorer, review: float
) -> Array | None:
    """One column for each image and mask that can be told from the good parts. `review` is a raw score."""
    columns, usual = [], None
    for image, mask in flawed:
        usual = _good_residuals(good) if usual is None else usual
        seen = _seen(image, _place(image, mask, scorer), good, scorer)
        chosen = [grid.reshape(-1, grid.shape[-1])[patches] for grid, patches in seen]
        column = taught.direction(np.concatenate(chosen), usual)
        own = verdict.image_score(fusion.in_cells(taught.heat(seen[0][0], column[:, None]))) ** 0.5
        if level := taught.level(own, usual @ column):
            columns.append(column * np.float32(review**0.5 / level))
    return np.stack(columns, axis=1) if columns else None


def _good_residuals(good: GoodParts) -> Array:
    """Of each good part against the others. A lone part's views are split instead."""
    candidates, found = good.whole, []
    folds = good.parts[candidates.owners] % _FOLDS
    if not folds.any():
        folds = 2 * np.arange(len(folds)) // len(folds)
    for fold in np.unique(folds):
        own = candidates.descriptors[folds == fold]
        found.append(own - memory_bank.search(own, candidates.bank(folds != fold)).nearest)
    return np.concatenate(found)


def _place(image: Preprocessed, mask: Array | None, scorer: Scorer) -> Array:
    """uint8, on the working image. Without a mask, the defect is taken to be the oddest spot."""
    height, width = image.pixels.shape[:2]
    if mask is not None:
        return 255 * (tiles.resize_map(mask.astype(np.float32), (height, width)) > 0).astype(np.uint8)
    heat = coarse_map(image, find_boxes(image, scorer), scorer).heat
    peak_xy = np.multiply(cv2.minMaxLoc(heat)[3], width / heat.shape[1]).astype(int).tolist()
    return cv2.circle(np.zeros((height, width), np.uint8), peak_xy, 3 * image.tiling.patch_px, (255,), cv2.FILLED)


def _seen(image: Preprocessed, place: Array, good: GoodParts, scorer: Scorer) -> list[tuple[Array, Array]]:
    """For a few views: the grid of residuals, and the defect's patches."""
    assert scorer.fitted.memory
    seen = []
    for view in range(_VIEWS):
        grid = described(image, view, good.variation, scorer)
        match = memory_bank.search(grid.reshape(-1, grid.shape[-1]), scorer.fitted.memory)
        moved = tiles.resize_map(augmentations.view(place, view, good.variation).astype(np.float32), grid.shape[:2])
        seen.append((grid - match.nearest.reshape(grid.shape), taught.oddest(match.distances, moved.ravel() > 0)))
    return seen
