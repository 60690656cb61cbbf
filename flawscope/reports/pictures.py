"""Pictures for the pages about a recipe."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from flawscope.arrays import Array
from flawscope.errors import ImageError
from flawscope.inference import pipeline
from flawscope.io.images import read_pages
from flawscope.recipes.effects import Examiner
from flawscope.recipes.recipe import Reference
from flawscope.reports import overlay, page

SIDE = 560
_BLUE = (30, 144, 255)


def outlined(image: Reference | Path, examiner: Examiner, *, trimmed: bool = True) -> str | None:
    """`judged`, ready for a page."""
    picture = judged(image, examiner, trimmed=trimmed)
    return None if picture is None else page.inline(picture)


def judged(image: Reference | Path, examiner: Examiner, *, trimmed: bool = True) -> Array | None:
    """As the recipe judges it. None if it cannot be read. It is SAM that has an outline `trimmed`."""
    calibration = examiner.inspector.calibration if isinstance(image, Path) else examiner.for_parts
    if not trimmed:
        preset = calibration.metadata.preset.model_copy(update={"sam": None})
        calibration = replace(calibration, metadata=calibration.metadata.model_copy(update={"preset": preset}))
    try:
        pages = read_pages(image if isinstance(image, Path) else image.png, image.name)
        picture = calibration.metadata.shown(pages[0], image.name)
    except ImageError:
        return None
    try:
        result = pipeline.inspect(pages, image.name, calibration, examiner.engines)
    except ImageError:  # A black or blurred frame has nothing to outline.
        return overlay.shrunk(picture, SIDE)
    picture = calibration.metadata.shown(pages[result.page - 1], image.name)
    return overlay.draw(picture, result, SIDE)


def ringed(
    frame: Array, places_xy: Sequence[Sequence[float]], labels: Sequence[str] = (), mask: Array | None = None
) -> str:
    """With a ring at each place, given in fractions of the frame, and the outline of a mask."""
    picture = overlay.shrunk(frame, SIDE).copy()
    if mask is not None:
        small = cv2.resize(mask.astype(np.uint8), picture.shape[1::-1], interpolation=cv2.INTER_NEAREST)
        cv2.drawContours(
            picture, cv2.findContours(small, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0], -1, (0, 200, 80), 2
        )
    for i, place in enumerate(places_xy):
        at_xy = np.rint(np.multiply(place, picture.shape[1::-1])).astype(int)
        for colour, line in (((255, 255, 255), 4), (_BLUE, 2)):
            cv2.circle(picture, at_xy.tolist(), 13, colour, line, cv2.LINE_AA)
        if labels:
            overlay.badge(picture, labels[i], at_xy + np.array([18, -18]), 15, _BLUE)
    return page.inline(picture)
