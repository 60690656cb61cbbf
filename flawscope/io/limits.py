"""How much an image file may hold. Readers check its header against these before they decode a pixel."""

from flawscope.errors import ImageError

MAX_PIXELS = 160_000_000  # over all pages of one file
MAX_BYTES = 2**30  # of one file; as many pixels take 0.96 GB as raw 16-bit RGB
MAX_PAGES = 256
MIN_SIDE = 16
_MAX_DECODED_BYTES = 2**31  # As many pixels take 1.92 GB as RGB floats.


def require_file_size(size: int, name: str) -> None:
    if size > MAX_BYTES:
        raise ImageError(f"{name} has {size:,} bytes, and the limit is {MAX_BYTES:,}. Send it in smaller pieces.")


def require_room(name: str, pixels: int, pages: int = 1, decoded_bytes: int = 0) -> None:
    if pixels > MAX_PIXELS or pages > MAX_PAGES or decoded_bytes > _MAX_DECODED_BYTES:
        raise too_large(name)


def too_large(name: str) -> ImageError:
    return ImageError(
        f"{name} holds over {MAX_PIXELS:,} pixels, {MAX_PAGES} pages or 2 GiB of samples. Send it in smaller pieces."
    )
