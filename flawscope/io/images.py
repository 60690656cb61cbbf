"""Finding image files, reading them into pages of pixels, and writing pixels without loss."""

import logging
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import cv2
import numpy as np

from flawscope.arrays import Array
from flawscope.common.listing import list_folder
from flawscope.common.samples import sample_type
from flawscope.errors import ImageError, RecipeError
from flawscope.io import formats, limits
from flawscope.stages.frames import same_shape

Image = str | os.PathLike[str] | bytes | Array

_log = logging.getLogger(__name__)


def find_images(paths: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """Expand folders into what may be images, sorted, and log a count of the rest. Any other path is kept as given."""
    found: list[Path] = []
    for path in map(Path, paths):
        listing = list_folder(path) if path.is_dir() else None
        found += listing.images if listing else [path]
        if listing and listing.skipped:
            _log.warning(listing.note())
    return found


def listed(given: Iterable[Image] | Image) -> list[Image]:
    """One image or several, with folders expanded."""
    one_array = isinstance(given, np.ndarray) and (given.ndim == 2 or (given.ndim == 3 and given.shape[2] <= 4))
    items: list[Image] = [given] if one_array or isinstance(given, str | os.PathLike | bytes) else list(given)  # type: ignore[list-item]
    images: list[Image] = []
    for item in items:
        found = find_images([item]) if isinstance(item, str | os.PathLike) else [item]
        if not found:
            raise RecipeError(f"{item!s} holds no image files. Name images, or a folder of them.")
        images += found
    return images


def name_of(image: Image, otherwise: str = "The image") -> str:
    """What to call an image in a message."""
    return Path(image).name if isinstance(image, str | os.PathLike) else otherwise


def printable(text: str) -> str:
    """File names on Linux are bytes, which need not be UTF-8."""
    return text.encode(errors="backslashreplace").decode()


def read_mask(image: Image, name: str, size_hw: Sequence[int] | None) -> Array:
    """uint8, white where the user's mask is light. Masks are saved as 0 and 1 as often as 0 and 255."""
    pixels = read_pages(
        image.astype(np.uint8) if isinstance(image, np.ndarray) and image.dtype == bool else image, name
    )[0]
    shade = np.nan_to_num(pixels.max(axis=2) if pixels.ndim == 3 else pixels)
    mask = shade > (float(shade.max()) + float(shade.min())) / 2
    if not mask.any():
        raise RecipeError(f"{name} is one even shade. Paint the place white, on black, with no transparency.")
    if size_hw and not same_shape(mask.shape, size_hw):
        raise RecipeError(
            f"{name} is {mask.shape[1]}×{mask.shape[0]}, but the images are {size_hw[1]}×{size_hw[0]}. "
            "Paint the mask over one of them."
        )
    return mask.astype(np.uint8) * 255


def read_pages(image: Image, name: str) -> list[Array]:
    """Each page as uint8, uint16 or float32, [height, width] grey or [height, width, 3] RGB, upright.

    Signed and 32-bit integers become float32 too. Values are not scaled, and NaN and infinity stay.
    """
    if isinstance(image, str | os.PathLike):
        try:
            limits.require_file_size(Path(image).stat().st_size, name)
            image = Path(image).read_bytes()
        except OSError as error:
            raise ImageError(
                f"{error.filename} cannot be read: {error.strerror}. Check the path and its permissions."
            ) from None
    if isinstance(image, bytes | bytearray | memoryview):
        return [_checked(page, name) for page in formats.decode(bytes(image), name)]
    if isinstance(image, np.ndarray):
        return [_checked(image, name)]
    raise ImageError(f"{name} is a {type(image).__name__}. Pass a path, encoded bytes, or an RGB or grey NumPy array.")


def _checked(pixels: Array, name: str) -> Array:
    if (kept_as := sample_type(pixels.dtype.kind, pixels.dtype.itemsize)) is None:
        raise ImageError(f"{name} has {pixels.dtype} pixels. Convert it to uint8, uint16 or float32.")
    if pixels.ndim == 3 and pixels.shape[2] in (1, 3, 4):
        pixels = pixels[..., 0] if pixels.shape[2] == 1 else pixels[..., :3]
    elif pixels.ndim != 2:
        raise ImageError(f"{name} has shape {pixels.shape}. Pass [height, width] grey or [height, width, 3] RGB.")
    height, width = pixels.shape[:2]
    if min(height, width) < limits.MIN_SIDE or height * width > limits.MAX_PIXELS:
        raise ImageError(
            f"{name} is {width}×{height}. "
            f"Send at least {limits.MIN_SIDE} px a side, and at most {limits.MAX_PIXELS:,} pixels."
        )
    with np.errstate(over="ignore"):  # Height maps mark their holes with the largest double, which becomes infinite.
        return np.ascontiguousarray(pixels, kept_as)


def encode_lossless(pixels: Array) -> bytes:
    """A page, as PNG or, if it is float32, as a compressed TIFF. Equal pixels give equal bytes."""
    if pixels.dtype != np.float32:
        return encode_png(pixels)
    from flawscope.io import tiff

    return tiff.write(pixels)


def encode_mask(mask: Array) -> bytes:
    """A PNG of one bit, from bool."""
    return cv2.imencode(".png", mask.view(np.uint8), [cv2.IMWRITE_PNG_BILEVEL, 1])[1].tobytes()


def encode_png(pixels: Array) -> bytes:
    """Lossless, from uint8 or uint16, grey or RGB."""
    ordered = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR) if pixels.ndim == 3 else pixels
    return cv2.imencode(".png", ordered)[1].tobytes()
