"""The good part that looks most like a given one, to be shown beside it."""

from collections.abc import Callable, Sequence
from functools import cached_property

import cv2
import numpy as np

from flawscope.arrays import Array
from flawscope.recipes.recipe import Recipe, Reference

_MOST, _SIDE = 64, 32  # good images that are compared, and their size then


class NearestGood:
    def __init__(self, recipe: Recipe, shown: Callable[[Array, str], Array]) -> None:
        """`shown` makes a page uint8."""
        suspects = {each.sha256 for each in recipe.suspects}
        good = [each for each in recipe.good_images if each.sha256 not in suspects]
        self.images: Sequence[Reference] = good[:: 1 + (len(good) - 1) // _MOST] if good else ()
        self._shown = shown

    def frame(self, index: int) -> Array:
        return self._shown(self.images[index].pixels(), self.images[index].name)

    @cached_property
    def _sketches(self) -> Array:
        return np.stack([_sketch(self.frame(i)) for i in range(len(self.images))])

    def index(self, frame: Array) -> int | None:
        return int(np.square(self._sketches - _sketch(frame)).sum(axis=1).argmin()) if self.images else None


def _sketch(frame: Array) -> Array:
    """Free of the exposure."""
    small = cv2.resize(frame, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).astype(np.float32)
    grey = np.atleast_3d(small).mean(axis=2).ravel()
    return grey / (grey.mean() + 1)
