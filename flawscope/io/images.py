"""Finding image files, and decoding them into pages of pixels."""

import io
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import PIL.Image

from flawscope.arrays import Array
from flawscope.errors import ImageError, RecipeError
from flawscope.stages.frames import same_shape

Image = str | os.PathLike[str] | bytes | Array

MAX_PIXELS = 160_000_000  # over all pages of one file
MAX_BYTES = 2**30  # of one file; as many pixels take 0.96 GB as raw 16-bit RGB
MAX_PAGES = 256
MIN_SIDE = 16
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP", "PPM", "JPEG2000")
# Formats that cannot be decoded are listed too: such a part must be reported as an error, not skipped unseen.
_SUFFIXES = {
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".tif", ".tiff", ".bmp", ".dib", ".webp", ".jp2"),
    *(".pgm", ".ppm", ".pbm", ".pnm"),
    *(".gif", ".heic", ".heif", ".avif", ".jxl", ".exr", ".raw", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".dcm"),
}
# Beside this file, these folders hold a report's pictures and not parts.
REPORT_MARKER, REPORT_PICTURES = ".flawscope-report", ("overlays", "masks")
_TIFF_SUBFILE_TYPE, _TIFF_THUMBNAIL = 254, 1


def find_images(paths: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """Expand folders into their images, sorted and with subfolders. Any other path is kept as given."""
    found: list[Path] = []
    for path in map(Path, paths):
        found += _images_under(path, set()) if path.is_dir() else [path]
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


def _images_under(folder: Path, seen: set[Path]) -> list[Path]:
    if folder.resolve() in seen:  # a link back up the tree
        return []
    seen.add(folder.resolve())
    found: list[Path] = []
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if path.is_dir():
            found += (
                [] if path.name in REPORT_PICTURES and (folder / REPORT_MARKER).exists() else _images_under(path, seen)
            )
        elif path.suffix.lower() in _SUFFIXES:
            found.append(path)
    return found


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
    shade = pixels.max(axis=2) if pixels.ndim == 3 else pixels
    mask = shade > (int(shade.max()) + int(shade.min())) / 2
    if not mask.any():
        raise RecipeError(f"{name} is one even shade. Paint the place white, on black, with no transparency.")
    if size_hw and not same_shape(mask.shape, size_hw):
        raise RecipeError(
            f"{name} is {mask.shape[1]}×{mask.shape[0]}, but the images are {size_hw[1]}×{size_hw[0]}. "
            "Paint the mask over one of them."
        )
    return mask.astype(np.uint8) * 255


def read_pages(image: Image, name: str) -> list[Array]:
    """Each page as uint8 or uint16, [height, width] grey or [height, width, 3] RGB, upright."""
    if isinstance(image, str | os.PathLike):
        try:
            _require_size(Path(image).stat().st_size, name)
            image = Path(image).read_bytes()
        except OSError as error:
            raise ImageError(
                f"{error.filename} cannot be read: {error.strerror}. Check the path and its permissions."
            ) from None
    if isinstance(image, bytes | bytearray | memoryview):
        return [_checked(page, name) for page in _decode(bytes(image), name)]
    if isinstance(image, np.ndarray):
        return [_checked(image, name)]
    raise ImageError(f"{name} is a {type(image).__name__}. Pass a path, encoded bytes, or an RGB or grey NumPy array.")


def _require_size(size: int, name: str) -> None:
    if size > MAX_BYTES:
        raise ImageError(f"{name} has {size:,} bytes, and the limit is {MAX_BYTES:,}. Send it in smaller pieces.")


def suffix_of(data: bytes) -> str:
    """For saving encoded bytes as they came."""
    with suppress(Exception), PIL.Image.open(io.BytesIO(data), formats=_FORMATS) as header:
        return {"JPEG": ".jpg", "MPO": ".jpg", "JPEG2000": ".jp2"}.get(str(header.format), f".{header.format}".lower())
    return ".bin"


def _decode(data: bytes, name: str) -> list[Array]:
    _require_size(len(data), name)
    if not data:
        raise ImageError(f"{name} is empty (0 bytes). Check that the camera finished writing it.")
    wanted, stated = _pages_in_header(data, name)
    flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR
    try:
        decoded, pages = cv2.imdecodemulti(np.frombuffer(data, np.uint8), flags, range=(0, stated))
    except cv2.error:
        raise _damaged(name) from None
    if not decoded or len(pages) < stated:
        raise _damaged(name)
    return [cv2.cvtColor(pages[i], cv2.COLOR_BGR2RGB) if pages[i].ndim == 3 else pages[i] for i in wanted]


def _pages_in_header(data: bytes, name: str) -> tuple[list[int], int]:
    """The pages to inspect, and how many there are. The limits are enforced here, before any pixel is decoded."""
    too_large = ImageError(f"{name} holds over {MAX_PIXELS:,} pixels or {MAX_PAGES} pages. Send it in smaller pieces.")
    wanted, pixels = [], 0
    try:
        with PIL.Image.open(io.BytesIO(data), formats=_FORMATS) as header:
            if header.format in ("PNG", "WEBP") and getattr(header, "is_animated", False):
                raise ImageError(f"{name} is an animation. Save its frames as files, or as the pages of a TIFF.")
            for page in range(MAX_PAGES + 1):
                pixels += header.width * header.height
                if pixels > MAX_PIXELS or page == MAX_PAGES:
                    break
                tags = getattr(header, "tag_v2", {})
                if not tags.get(_TIFF_SUBFILE_TYPE, 0) & _TIFF_THUMBNAIL:
                    wanted.append(page)
                if not getattr(tags, "next", 0):  # Only a TIFF has pages: a JPEG's further frames are previews.
                    return wanted or [0], page + 1
                header.seek(page + 1)
    except ImageError:
        raise
    except PIL.Image.DecompressionBombError:
        raise too_large from None
    except PIL.UnidentifiedImageError:
        raise ImageError(
            f"{name} is not a readable image: it is truncated, damaged or in another format. "
            "Save it as PNG, JPEG, TIFF, BMP, WebP, PGM/PPM or JPEG 2000."
        ) from None
    except Exception:  # Pillow raises many kinds on a damaged header.
        raise _damaged(name) from None
    raise too_large


def _damaged(name: str) -> ImageError:
    return ImageError(f"{name} is truncated or damaged, and cannot be decoded. Capture or copy it again.")


def _checked(pixels: Array, name: str) -> Array:
    if pixels.dtype not in (np.uint8, np.uint16):
        raise ImageError(f"{name} has {pixels.dtype} pixels. Convert it to 8-bit or 16-bit unsigned integers.")
    if pixels.ndim == 3 and pixels.shape[2] in (1, 3, 4):
        pixels = pixels[..., 0] if pixels.shape[2] == 1 else pixels[..., :3]
    elif pixels.ndim != 2:
        raise ImageError(f"{name} has shape {pixels.shape}. Pass [height, width] grey or [height, width, 3] RGB.")
    height, width = pixels.shape[:2]
    if min(height, width) < MIN_SIDE or height * width > MAX_PIXELS:
        raise ImageError(
            f"{name} is {width}×{height}. Send at least {MIN_SIDE} px a side, and at most {MAX_PIXELS:,} pixels."
        )
    return np.ascontiguousarray(pixels)


def encode_png(pixels: Array) -> bytes:
    """Lossless, from grey or RGB."""
    ordered = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR) if pixels.ndim == 3 else pixels
    return cv2.imencode(".png", ordered)[1].tobytes()
