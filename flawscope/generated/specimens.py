"""One photographed specimen of a generated product, good or flawed, with its ground truth."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import default_rng

from flawscope.arrays import Array
from flawscope.generated.fields import blur, pick
from flawscope.generated.flaws import FLAWS
from flawscope.generated.products import FAMILIES
from flawscope.generated.studio import studio_for
from flawscope.generated.wear import worn

_VISIBLE = 18  # grey levels by which a flaw must change the image: a label on nothing would teach noise
_TRIES = 12


@dataclass(frozen=True)
class Specimen:
    image: Array  # uint8 RGB
    mask: Array  # bool, where the flaws show
    kinds: tuple[str, ...]  # keys of FLAWS
    family: str  # a key of FAMILIES


def specimen(
    product: int, serial: int, *, flaws: int = 0, kind: str | None = None, size: int = 448, wear: float = 1
) -> Specimen:
    """Specimen number `serial` of product number `product`, with up to `flaws` visible flaws. Deterministic."""
    design, unit = default_rng([0, product]), default_rng([1, product, serial])
    family = list(FAMILIES)[product % len(FAMILIES)]
    part = worn(FAMILIES[family](design, unit, size), design, unit, wear)
    studio = studio_for(part, design, unit, wear)
    image, mask = studio.photograph(part), np.zeros((size, size), bool)
    kinds: list[str] = []
    for _ in range(_TRIES):
        if len(kinds) == flaws:
            break
        name = kind or pick(unit, list(FLAWS))
        damaged, touched = FLAWS[name](unit, part)
        after = studio.photograph(damaged)
        shows = _where_it_shows(image, after, studio.place(touched * np.maximum(part.alpha, damaged.alpha)))
        if shows.sum() >= (size / 60) ** 2:
            part, image, mask = damaged, after, mask | shows
            kinds.append(name)
    return Specimen(image, mask, tuple(kinds), family)


def _where_it_shows(before: Array, after: Array, touched: Array) -> Array:
    """The touched area that visibly changed, with its gaps closed as a person would outline it."""
    change = blur(cv2.absdiff(before, after).max(axis=2).astype(np.float32), 1)
    if (change > _VISIBLE).sum() < (len(change) / 90) ** 2:
        return np.zeros(change.shape, bool)
    shows = ((change > _VISIBLE / 4) & (touched > 0.2)).astype(np.uint8)
    gap, rim = (cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (n, n)) for n in (len(change) // 80 * 2 + 3, 3))
    return cv2.dilate(cv2.morphologyEx(shows, cv2.MORPH_CLOSE, gap), rim).astype(bool)
