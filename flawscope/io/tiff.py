"""TIFF. tifffile or libtiff gives a page's samples, and the page's tags say what they mean.

tifffile's LZW decoder (imagecodecs 2026.1) can crash the process on a damaged strip. So libtiff gets every LZW page
that it can read, which leaves only 16-bit CMYK and packed samples other than 1, 2 or 4 bits of one channel.
"""

import io
import logging
import math
import struct
from collections.abc import Iterator
from typing import Any

import imagecodecs
import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG

from flawscope.arrays import Array
from flawscope.errors import ImageError
from flawscope.io import limits

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # A damaged file gets our message, not its.

_CHANNELS = {  # besides alpha
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.PALETTE: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.YCBCR: 3,
    PHOTOMETRIC.CIELAB: 3,
    PHOTOMETRIC.SEPARATED: 4,
}
# tifffile converts neither of these colour spaces, and has none of these codecs under NumPy 1. libtiff renders them.
_LIBTIFFS_COLOURS = (PHOTOMETRIC.YCBCR, PHOTOMETRIC.CIELAB)
_LIBTIFFS_CODECS = (COMPRESSION.CCITTRLE, COMPRESSION.CCITTFAX3, COMPRESSION.CCITTFAX4, COMPRESSION.OJPEG)
_ORIENTATION = 274
# By orientation: whether rows and columns change places, and then the steps down and across.
_UPRIGHT = {2: (0, 1, -1), 3: (0, -1, -1), 4: (0, -1, 1), 5: (1, 1, 1), 6: (1, 1, -1), 7: (1, -1, -1), 8: (1, -1, 1)}
# Those that shape the pixels. tifffile drops a tag that it cannot read, and would take its default.
_NEEDED_TAGS = {256, 257, 258, 259, 262, 266, 273, 274, 277, 278, 279, 284, 317, 320, 338, 339, 347, 530}


def read(data: bytes, name: str) -> list[Array]:
    """Each page, upright, as grey or RGB. A damaged file raises whatever its reader does."""
    with tifffile.TiffFile(io.BytesIO(data), is_lsm=False, is_ndpi=False, is_scanimage=False) as tiff:
        pages = _pages(tiff, name)
        _require_whole(tiff, data)
        for page in pages:
            _require_known(page, name)
        return [pixels for page in pages for pixels in _decoded(page, data)]


def write(pixels: Array) -> bytes:
    """Grey or RGB floats. The bytes depend on the pixels alone."""
    file, colours = io.BytesIO(), "rgb" if pixels.ndim == 3 else "minisblack"
    options: dict[str, Any] = {"compression": "zlib", "predictor": True, "metadata": None, "software": False}
    tifffile.imwrite(file, pixels, photometric=colours, byteorder="<", **options)
    return file.getvalue()


def _pages(tiff: Any, name: str) -> list[Any]:
    """Those to inspect: not thumbnails, nor masks of transparency."""
    pages, pixels, size = [], 0, 0
    for page in tiff.pages:
        pages.append(page)
        pixels += page.imagewidth * page.imagelength * page.imagedepth
        size += max(page.nbytes, math.prod(page.chunks) * page.nbytes // max(page.size, 1))  # A tile may overhang.
        limits.require_room(name, pixels, sum(each.imagedepth for each in pages), size)
    wanted = [page for page in pages if not (page.is_reduced or page.is_mask)]
    if not wanted and pages[0].subifds:
        raise ImageError(f"{name} is a camera's raw file, and only its preview can be read. Develop it to TIFF or PNG.")
    is_stack = len(pages) == 1 and (tiff.is_imagej or tiff.is_stk or tiff.is_shaped)
    if is_stack and tiff.series[0].is_truncated:
        raise ImageError(f"{name} is a stack that lists only its first image. Save it with a page for each image.")
    return wanted or pages[:1]


def _require_whole(tiff: Any, data: bytes) -> None:
    """tifffile reads what it can of a file that is cut short, and fills the rest with black."""
    form = tiff.tiff
    whole = struct.unpack_from(form.offsetformat, data, tiff.pages.next_page_offset) == (0,)
    for page in tiff.pages:
        (count,), first = struct.unpack_from(form.tagnoformat, data, page.offset), page.offset + form.tagnosize
        tags = {struct.unpack_from(f"{form.byteorder}H", data, first + i * form.tagsize)[0] for i in range(count)}
        segments = list(zip(page.dataoffsets, page.databytecounts, strict=True))
        whole &= all(tag in page.tags for tag in tags & _NEEDED_TAGS) and len(segments) >= math.prod(page.chunked)
        whole &= all(0 < start < start + length <= len(data) for start, length in segments)
    if not whole:
        raise EOFError("A page, a tag or a strip is missing.")


def _require_known(page: Any, name: str) -> None:
    channels = _CHANNELS.get(page.photometric)
    alphas = sum(kind != EXTRASAMPLE.UNSPECIFIED for kind in page.extrasamples)
    if channels is None or page.samplesperpixel < channels:
        what = f"{getattr(page.photometric, 'name', 'unknown')} colours"
    elif channels == 1 and page.samplesperpixel > 1 + alphas:  # A defect may show in any of them.
        what = f"{page.samplesperpixel} channels that are not RGB"
    elif page.photometric in _LIBTIFFS_COLOURS and (page.bitspersample, page.samplesperpixel) != (8, 3):
        what = f"{page.samplesperpixel} channels of {page.bitspersample}-bit {page.photometric.name}"
    elif page.photometric == PHOTOMETRIC.CIELAB and page.planarconfig == PLANARCONFIG.SEPARATE:
        what = "CIELAB in separate planes"
    elif page.compression not in _LIBTIFFS_CODECS and page.compression not in tifffile.TIFF.DECOMPRESSORS:
        what = f"the compression {getattr(page.compression, 'name', page.compression)}"
    else:
        return
    raise ImageError(f"{name} is a TIFF with {what}, which cannot be read. Save it as grey or RGB, with LZW or ZIP.")


def _decoded(page: Any, data: bytes) -> Iterator[Array]:
    transposed, down, across = _UPRIGHT.get(page.tags.valueof(_ORIENTATION), (0, 1, 1))
    lzw, cmyk = page.compression == COMPRESSION.LZW and page.imagedepth == 1, page.photometric == PHOTOMETRIC.SEPARATED
    renderable = page.bitspersample == 8 if cmyk else page.bitspersample in (1, 2, 4) and page.samplesperpixel == 1
    if page.photometric in _LIBTIFFS_COLOURS or page.compression in _LIBTIFFS_CODECS or (lzw and renderable):
        rgba = imagecodecs.tiff_decode(data, page.index, asrgb=True)
        # libtiff mirrors the page by its orientation, but never turns it. This is the page as stored again.
        grey = page.photometric in (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK)
        slices = [rgba[::down, ::across, : 1 if grey else 3]]
    else:
        by_libtiff = lzw and not cmyk and page.bitspersample in (8, 16, 32, 64)
        stored = imagecodecs.tiff_decode(data, page.index) if by_libtiff else page.asarray(maxworkers=1)
        planes = stored.reshape(page.shaped)  # [planes, depth, height, width, interleaved samples]
        slices = [_colours(x, page) for x in (planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, -1))]
    for pixels in slices:
        yield (pixels.swapaxes(0, 1) if transposed else pixels)[::down, ::across]


def _colours(samples: Array, page: Any) -> Array:
    """[height, width, samples] to [height, width, 1 or 3]."""
    if page.photometric == PHOTOMETRIC.PALETTE:
        palette = page.colormap.T
        palette = palette >> 8 if palette.max() > 255 else palette  # Some writers put 8 bits in its 16.
        return palette.astype(np.uint8).take(samples[..., 0], axis=0)
    channels = _CHANNELS[page.photometric]
    if samples.dtype not in (bool, np.uint8, np.uint16):  # Heights or temperatures: their values stay as they are.
        return samples[..., :channels]
    samples = _full_range(samples, page.bitspersample)
    colours, white = samples[..., :channels], np.iinfo(samples.dtype).max
    if page.extrasamples[:1] == (EXTRASAMPLE.ASSOCALPHA,):
        alpha = np.maximum(samples[..., channels, None], 1)
        colours = np.minimum(colours.astype(np.uint32) * white // alpha, white).astype(samples.dtype)
    if page.photometric == PHOTOMETRIC.SEPARATED:
        return ((~colours[..., :3] * (~colours[..., 3:]).astype(np.uint32) + white // 2) // white).astype(samples.dtype)
    return ~colours if page.photometric == PHOTOMETRIC.MINISWHITE else colours


def _full_range(samples: Array, bits: int | tuple[int, ...]) -> Array:
    """Packed samples, widened to 8 or 16 bits. tifffile has done that for 5-6-5 colour."""
    if isinstance(bits, tuple) or bits in (8, 16):
        return samples
    if bits > 8:
        return samples << (16 - bits)
    return np.rint(np.linspace(0, 255, 2**bits)).astype(np.uint8).take(samples)
