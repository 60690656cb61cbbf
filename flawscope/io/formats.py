"""An image file's bytes to its pages, each format by the reader that gets it right."""

import io
import re
from contextlib import suppress

import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps

from flawscope.arrays import Array
from flawscope.common.wording import EMPTY, TRUNCATED
from flawscope.errors import ImageError
from flawscope.io import limits

_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_PFM = re.compile(rb"P([Ff])\s+(\d{1,9})\s+(\d{1,9})\s+(-?)[\d.][\d.eE+-]{0,30}\r?\s")
_PNG_EXTRAS = (b"eXIf", b"tRNS")  # an orientation, or a transparent shade
_OTHERS = ("PNG", "JPEG", "BMP", "WEBP", "PPM", "JPEG2000")


def decode(data: bytes, name: str) -> list[Array]:
    """Upright, as [height, width] or [height, width, channels] in RGB order."""
    limits.require_file_size(len(data), name)
    if not data:
        raise ImageError(f"{name} {EMPTY}. Check that the camera finished writing it.")
    try:
        if data.startswith(_TIFF):
            from flawscope.io import tiff

            return tiff.read(data, name)
        return [_pfm(header, name) if (header := _PFM.match(data)) else _picture(data, name)]
    except ImageError:
        raise
    except (PIL.Image.DecompressionBombError, MemoryError):
        raise limits.too_large(name) from None
    except PIL.UnidentifiedImageError:
        raise ImageError(
            f"{name} is not a readable image: it is {TRUNCATED}, damaged or in another format. "
            "Save it as PNG, JPEG, TIFF, BMP, WebP, PGM/PPM/PFM or JPEG 2000."
        ) from None
    except Exception:  # Readers raise many kinds on a damaged file.
        raise ImageError(
            f"{name} is {TRUNCATED} or damaged, and cannot be decoded. Capture or copy it again."
        ) from None


def suffix_of(data: bytes) -> str:
    """For saving encoded bytes as they came."""
    if data.startswith(_TIFF) or _PFM.match(data):
        return ".tiff" if data.startswith(_TIFF) else ".pfm"
    with suppress(Exception), PIL.Image.open(io.BytesIO(data), formats=_OTHERS) as header:
        return {"JPEG": ".jpg", "MPO": ".jpg", "JPEG2000": ".jp2"}.get(str(header.format), f".{header.format}".lower())
    return ".bin"


def _pfm(header: re.Match[bytes], name: str) -> Array:
    """Raw floats, from the bottom row up. The scale's sign gives their byte order."""
    shape = (int(header[3]), int(header[2]), 3 if header[1] == b"F" else 1)
    limits.require_room(name, shape[0] * shape[1])
    floats = np.frombuffer(header.string, "<f4" if header[4] else ">f4", int(np.prod(shape)), header.end())
    return floats.reshape(shape)[::-1]


def _picture(data: bytes, name: str) -> Array:
    with PIL.Image.open(io.BytesIO(data), formats=_OTHERS) as header:
        limits.require_room(name, header.width * header.height)
        if header.format in ("PNG", "WEBP") and getattr(header, "is_animated", False):
            raise ImageError(f"{name} is an animation. Save its frames as files, or as the pages of a TIFF.")
        # OpenCV alone keeps 16-bit colour, but does not turn a WebP upright or know these kinds of JPEG 2000.
        turned_webp = header.format == "WEBP" and "exif" in header.info
        if turned_webp or (header.format == "JPEG2000" and header.mode in ("CMYK", "LA")):
            return np.asarray(PIL.ImageOps.exif_transpose(header).convert("RGB"))
        if header.format == "PNG" and header.mode in ("L", "RGB") and not any(x in data for x in _PNG_EXTRAS):
            import imagecodecs

            return imagecodecs.png_decode(data)  # in three quarters of OpenCV's time
        # A raw PGM or PPM names its white, which is 15 for four bits.
        whites = (args[-1] for codec, _, _, args in header.tile if codec == "ppm" and isinstance(args, tuple))
        white = next(whites, 255)
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    if pixels is None:
        raise EOFError("OpenCV could not decode it.")
    pixels = cv2.convertScaleAbs(pixels, alpha=255 / white) if white < 255 else pixels
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB) if pixels.ndim == 3 else pixels
