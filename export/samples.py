"""The images that INT8 is calibrated on, and others that it is then checked on."""

import numpy as np

from flawscope.arrays import Array
from flawscope.generated import specimen
from flawscope.runtimes import int8_images
from flawscope.stages import tiles

_CALIBRATION_PARTS, _CHECK_PARTS = range(1000, 1018), range(2000, 2004)


def as_inputs(pixels: Array, patch_px: int) -> dict[str, Array]:
    """`pixels` are [1, height, width, 3]. SAM's encoder has no `patch_px`, and takes them alone."""
    kept = {"kept": np.arange(pixels[0, ..., 0].size // patch_px**2, dtype=np.int64)[None]} if patch_px else {}
    return {"pixels": pixels, **kept}


def generated(side: int) -> tuple[list[Array], list[Array]]:
    calibration = [specimen(part, 0, flaws=2, size=side).image[None] for part in _CALIBRATION_PARTS]
    return calibration, [specimen(part, 0, flaws=1, size=side).image[None] for part in _CHECK_PARTS]


def own(name: str, patch_px: int) -> tuple[list[Array], list[Array]]:
    """One tile of each of the user's images, from another place in each."""

    def tile(image: Array, number: int) -> Array:
        tiling = tiles.plan(image.shape[:2], 32, patch_px)
        return tiles.cut(tiles.working_image(image, tiling), tiling)[number % tiling.count][None].copy()

    calibration, unseen = ([tile(image, i) for i, image in enumerate(some)] for some in int8_images.split(name))
    return calibration, unseen
