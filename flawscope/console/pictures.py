"""Pictures of a recorded part, drawn from its record as it was judged."""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import cv2
import numpy as np

from flawscope.arrays import Array
from flawscope.errors import ImageError
from flawscope.io.images import read_pages
from flawscope.recipes import store
from flawscope.reports import overlay
from flawscope.reports.nearest import NearestGood
from flawscope.stages import frames, tiles

Line = Mapping[str, Any]


def shown(page: Array, name: str = "The image") -> Array:
    """uint8. A deeper image is shown over its own range."""
    return frames.to_8_bit(page, frames.ANY_CAMERA, name, "")


def _decoded(png: bytes) -> Array:
    return cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_GRAYSCALE)


def frame_of(line: Line) -> Array:
    if not line["image"]:
        raise ImageError("Its image is not kept.")
    return shown(read_pages(line["image"], "The image")[line.get("page", 1) - 1])


def outlined(line: Line, side: int) -> Array:
    if line["verdict"] == "error":
        return overlay.shrunk(frame_of(line), side)
    result: Any = SimpleNamespace(
        verdict=line["verdict"] if line["mask"] else "pass",  # which draws no defects
        width=line["width"],
        height=line["height"],
        zones=[SimpleNamespace(**each) for each in line["zones"]],
        defects=[SimpleNamespace(**each) for each in line["defects"]],
        mask=line["mask"] and _decoded(line["mask"]) > 0,
    )
    return overlay.draw(frame_of(line), result, side)


def plain(line: Line, side: int) -> Array:
    return overlay.shrunk(frame_of(line), side)


def heat(line: Line, side: int) -> Array:
    if not line["heat"]:
        raise ImageError("Its record has no heat map.")
    return overlay.with_heat(plain(line, side), _decoded(line["heat"]))


@lru_cache(maxsize=2)
def _good_parts(file: Path, revision: str) -> tuple[NearestGood, Any]:
    recipe = store.load(file, revision)
    return NearestGood(recipe, shown), recipe.settings.tray


def nearest_good(line: Line, side: int, file: Path) -> Array:
    """By the revision that judged it. Of a tray, each pocket has its own, so that both pictures still match."""
    (good, tray), frame = _good_parts(file, line["revision"]), frame_of(line)
    if not good.images:
        raise ImageError("Its recipe has no good images.")
    picture = overlay.shrunk(frame, side) // 4
    boxes = tray.pockets(frame.shape, "").values() if tray else [(0, 0, frame.shape[1], frame.shape[0])]
    for left, top, right, bottom in boxes:
        scale = np.tile(np.divide(picture.shape[1::-1], frame.shape[1::-1]), 2)
        x, y, x_end, y_end = np.rint(scale * (left, top, right, bottom)).astype(int)
        nearest = good.frame(good.index(frame[top:bottom, left:right]) or 0)
        picture[y:y_end, x:x_end] = tiles.resize_rgb(nearest, (y_end - y, x_end - x))
    return picture
