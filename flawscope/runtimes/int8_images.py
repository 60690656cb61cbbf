"""The user's own images for calibrating INT8. The cache keeps them shrunk, under a digest of their pixels."""

import hashlib
from pathlib import Path

import numpy as np

from flawscope.arrays import Array
from flawscope.errors import ImageError
from flawscope.io import cache
from flawscope.io.images import find_images, read_pages
from flawscope.stages import frames, tiles

_LEAST, _MOST, _SIDE_PATCHES, _PATCH_PX = 12, 32, 32, 14
_HELD_OUT = 3  # every third


def keep(folder: Path) -> str:
    paths = find_images([folder])
    if len(paths) < _LEAST:
        raise ImageError(f"{folder} holds {len(paths)} images. Give at least {_LEAST} of good parts to calibrate INT8.")
    images = []
    for path in paths[:: -(-len(paths) // _MOST)]:
        pixels = read_pages(path, path.name)[0]
        frame = frames.to_8_bit(pixels, frames.ANY_CAMERA, path.name, "")
        images.append(tiles.working_image(frame, tiles.plan(frame.shape[:2], _SIDE_PATCHES, _PATCH_PX)))
    name = cache.fingerprint([hashlib.sha256(image.tobytes()).hexdigest() for image in images])
    return cache.entry("int8-images", name, lambda at: np.savez(at / "images.npz", *images)).name


def split(name: str) -> tuple[list[Array], list[Array]]:
    """Those to calibrate on, and those that are held out for checks."""
    with np.load(cache.root() / "int8-images" / name / "images.npz") as stored:
        images = list(stored.values())
    return [x for i, x in enumerate(images) if i % _HELD_OUT], images[::_HELD_OUT]
