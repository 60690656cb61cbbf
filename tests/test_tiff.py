"""Every kind of TIFF that can be written here is read as the pixels that were written, and as another library does."""

import io
import itertools
import os
import struct
import subprocess
import sys

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from flawscope import ImageError
from flawscope.io.images import read_pages

HEIGHT, WIDTH = 35, 43  # neither whole bytes of bits, nor whole strips or tiles
LAYOUTS = [
    {"planarconfig": planes, **segments, **form}
    for planes in ("contig", "separate")
    for segments in ({}, {"rowsperstrip": 8}, {"tile": (16, 32)})
    for form in ({"byteorder": "<"}, {"byteorder": ">"}, {"bigtiff": True})
]
CODECS = [{}, {"compression": "packbits"}, {"compression": "lzma"}] + [
    {"compression": name, "predictor": predictor} for name in ("lzw", "zlib", "zstd") for predictor in (False, True)
]


def noise(dtype, channels, top=None):
    rng, shape = np.random.default_rng(channels), (HEIGHT, WIDTH, channels)
    if np.dtype(dtype).kind == "f":
        return rng.normal(20, 100, shape).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, top or np.iinfo(dtype).max, shape, dtype, endpoint=True)


def ramps():
    """Smooth, so that a lossy codec keeps it, and unlike any flip or turn of itself."""
    y, x = np.mgrid[:HEIGHT, :WIDTH]
    return np.dstack([40 + 4 * x, 30 + 5 * y, 200 - 2 * x - y]).astype(np.uint8)


def written(samples, photometric, planarconfig="contig", orientation=1, **options):
    """From [height, width, samples]."""
    if samples.shape[2] == 1:
        samples, planarconfig = samples[..., 0], None
    elif planarconfig == "separate":
        samples = np.moveaxis(samples, 2, 0)
    tags, file = [(274, "H", 1, orientation)], io.BytesIO()
    tifffile.imwrite(file, samples, photometric=photometric, planarconfig=planarconfig, extratags=tags, **options)
    return file.getvalue()


def by_pillow(image, **options):
    image.save(file := io.BytesIO(), "TIFF", **options)
    return file.getvalue()


def by_hand(body, **tags):
    """One strip. Each tag is named t<number>, and has one short or two."""
    fields = {256: WIDTH, 257: HEIGHT, 259: 1, 273: 8, 278: HEIGHT, 279: len(body)}
    fields |= {int(name[1:]): value for name, value in tags.items()}
    rows = [struct.pack("<HHI2H", tag, 3, np.size(x), *[*np.ravel(x), 0][:2]) for tag, x in sorted(fields.items())]
    return b"II*\0" + struct.pack("<I", 8 + len(body)) + body + struct.pack("<H", len(rows)) + b"".join(rows) + bytes(4)


def ours(data):
    (page,) = read_pages(data, "it")
    return np.atleast_3d(page)


def pillows(data):
    return np.asarray(Image.open(io.BytesIO(data)).convert("RGB"))


def opencvs(data):
    return np.atleast_3d(cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR))[
        ..., ::-1
    ]


def assert_near(found, expected, levels=0):
    assert found.shape[:2] == expected.shape[:2]
    assert np.abs(found.astype(int) - expected).max() <= levels


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "i1", "i2", "i4", "f2", "f4", "f8"])
@pytest.mark.parametrize(
    ("photometric", "colours", "alpha"), [("minisblack", 1, 0), ("minisblack", 1, 1), ("rgb", 3, 0), ("rgb", 3, 1)]
)
def test_every_layout_and_compression_of_every_depth_gives_its_samples(dtype, photometric, colours, alpha):
    samples = noise(dtype, colours + alpha)
    expected = samples[..., :colours].astype(dtype if dtype in ("u1", "u2") else np.float32)
    for layout, codec in itertools.product(LAYOUTS, CODECS):
        if codec.get("compression") == "lzma" and layout is not LAYOUTS[0]:  # It is slow to write.
            continue
        data = written(samples, photometric, extrasamples=["unassalpha"] * alpha, **layout, **codec)
        np.testing.assert_array_equal(found := ours(data), expected, f"{layout} {codec}", strict=True)
        libtiffs = np.atleast_3d(imagecodecs.tiff_decode(data))
        libtiffs = np.moveaxis(libtiffs, 0, 2) if len(libtiffs) != HEIGHT else libtiffs
        np.testing.assert_array_equal(found, libtiffs[..., :colours].astype(found.dtype), f"{layout} {codec}")


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("photometric", ["minisblack", "miniswhite", "palette", "rgb", "separated"])
def test_every_photometric_in_every_orientation_looks_as_it_does_to_pillow(photometric, orientation):
    samples = noise("u1", {"rgb": 3, "separated": 4}.get(photometric, 1))
    palette = {"colormap": np.random.default_rng(1).integers(256, size=(3, 256), dtype="u2") * 257}
    options = {"orientation": orientation, **(palette if photometric == "palette" else {})}
    expected = pillows(written(samples, photometric, compression="lzw", **options))
    assert expected.shape[0] == (HEIGHT if orientation < 5 else WIDTH)
    for form, codec in itertools.product(LAYOUTS, ("lzw", "zstd")):
        layout = form | {"compression": codec}
        assert_near(ours(written(samples, photometric, **layout, **options)), expected, photometric == "separated")
        if photometric != "palette":
            assert_near(ours(written(samples * np.uint16(257), photometric, **layout, **options)) >> 8, expected, 1)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(
    ("mode", "compression", "levels"),
    [
        *(("1", name, 0) for name in ("raw", "packbits", "tiff_lzw", "tiff_ccitt", "group3", "group4")),
        *((mode, "jpeg", 8) for mode in ("L", "RGB", "YCbCr", "CMYK", "RGBA")),
        *((mode, name, 2) for mode in ("YCbCr", "PA", "LA") for name in ("raw", "zstd")),
    ],
)
def test_what_pillow_writes_is_read_as_it_was_drawn(mode, compression, levels, orientation):
    image = Image.fromarray(ramps()).convert(mode)
    drawn = image.convert("RGB")
    drawn.getexif()[274] = orientation
    found = ours(by_pillow(image, compression=compression, tiffinfo={274: orientation}))
    assert_near(found, np.asarray(ImageOps.exif_transpose(drawn)), levels)


@pytest.mark.parametrize("bits", [1, 2, 4, 10, 12, 14])
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(("compression", "pack"), [(1, bytes), (5, imagecodecs.lzw_encode)])
def test_packed_samples_fill_the_range_of_8_or_16_bits(bits, channels, compression, pack):
    samples = noise("u2", channels, 2**bits - 1)
    rows = (samples[..., None] >> np.arange(bits)[::-1] & 1).reshape(HEIGHT, -1)
    body = pack(np.packbits(rows, axis=1).tobytes())
    data = by_hand(body, t258=bits, t259=compression, t262=1 if channels == 1 else 2, t277=channels)
    if bits > 8:
        assert_near(ours(data), samples << 16 - bits)
        assert_near(ours(data), opencvs(data))
    else:
        assert_near(ours(data), samples * (255 // (2**bits - 1)))
        assert channels == 3 or np.array_equal(ours(data)[..., 0], pillows(data)[..., 0])


@pytest.mark.parametrize(
    ("codec", "levels"),
    [
        ({"compression": "png"}, 0),
        ({"compression": "jpeg2000"}, 0),
        ({"compression": "webp", "compressionargs": {"lossless": True}}, 0),
        ({"compression": "jpegxl", "compressionargs": {"lossless": True}}, 0),
        ({"compression": "lerc"}, 0),
        ({"compression": "jpeg", "subsampling": (2, 2)}, 9),
    ],
)
def test_image_codecs_inside_a_tiff(codec, levels):
    assert_near(ours(written(ramps(), "rgb", **codec)), ramps(), levels)


@pytest.mark.parametrize("packing", [{}, {"t259": 32773}])
def test_subsampled_chroma_is_read_as_opencv_does(packing):
    body = np.random.default_rng(0).integers(90, 160, (16, 16, 6), np.uint8).tobytes()  # 2×2 of Y, then Cb and Cr
    body = imagecodecs.packbits_encode(body) if packing else body
    data = by_hand(body, t256=32, t257=32, t278=32, t258=8, t262=6, t277=3, t530=(2, 2), **packing)
    assert_near(ours(data), opencvs(data), 1)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_ycbcr_and_lab_in_any_layout(orientation):
    picture = Image.fromarray(ramps())
    expected = pillows(written(ramps(), "rgb", orientation=orientation))
    for layout in LAYOUTS:
        options = {"orientation": orientation, "subsampling": (1, 1), **layout}
        assert_near(ours(written(np.asarray(picture.convert("YCbCr")), "ycbcr", **options)), expected, 3)
        lab = written(np.asarray(picture.convert("LAB")), "cielab", orientation=orientation, **layout)
        if layout["planarconfig"] == "contig":
            assert_near(ours(lab), opencvs(by_pillow(picture.convert("LAB"), tiffinfo={274: orientation})))


def test_premultiplied_alpha_does_not_darken():
    data = written(np.dstack([ramps() // 2, np.full((HEIGHT, WIDTH), 128, "u1")]), "rgb", extrasamples=["assocalpha"])
    assert_near(ours(data), ramps(), 2)
    assert_near(ours(data), pillows(data))


def test_each_slice_of_a_volume_is_a_page():
    volume, file = np.moveaxis(noise("u1", 5), 2, 0), io.BytesIO()
    tifffile.imwrite(file, volume, photometric="minisblack", volumetric=True, tile=(2, 16, 16))
    np.testing.assert_array_equal(read_pages(file.getvalue(), "it"), volume)


def stack_with_one_page():
    tifffile.imwrite(file := io.BytesIO(), np.zeros((5, 16, 16), "u1"), imagej=True, truncate=True)
    return file.getvalue()


def raw_with_a_preview():
    with tifffile.TiffWriter(file := io.BytesIO()) as tiff:
        tiff.write(ramps(), subfiletype=1, subifds=1)
        tiff.write(np.zeros((99, 99), "u2"))
    return file.getvalue()


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (written(noise("u1", 5), "minisblack", extrasamples=[0] * 4), "5 channels that are not RGB"),
        (by_hand(bytes(HEIGHT * WIDTH), t258=8, t262=32803), "CFA colours"),
        (by_hand(bytes(HEIGHT * WIDTH), t258=8, t262=1, t259=32809), "compression THUNDERSCAN"),
        (written(noise("u2", 3), "cielab"), "16-bit CIELAB"),
        (written(ramps(), "cielab", "separate"), "CIELAB in separate planes"),
        (written(noise("f4", 1).astype("c8"), "minisblack"), "complex64"),
        (stack_with_one_page(), "only its first image"),
        (raw_with_a_preview(), "only its preview"),
        (by_hand(bytes(99), t256=60_000, t257=60_000, t258=8, t262=1), "160,000,000 pixels"),
        (by_hand(bytes(99), t258=8, t262=1, t322=65520, t323=65520, t324=8, t325=99), "2 GiB"),
        (by_hand(bytes(HEIGHT * WIDTH), t258=8, t262=1, t278=8), "truncated"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_whole_is_refused_by_its_own_cause(data, cause):
    with pytest.raises(ImageError, match=cause):
        read_pages(data, "it")


def test_a_damaged_lzw_strip_is_an_error_and_no_crash():
    codes = "".join(f"{code:09b}" for code in (256, 400, 66, 67, 68, 69, 70, 257))  # 400 is not yet in the table.
    data = by_hand(int(codes, 2).to_bytes(9), t258=8, t259=5, t262=1)
    program = "import sys; from flawscope.io.images import read_pages; read_pages(sys.stdin.buffer.read(), 'it')"
    dirty_heap = os.environ | {"MALLOC_PERTURB_": "165"}
    done = subprocess.run([sys.executable, "-c", program], input=data, env=dirty_heap, capture_output=True)
    assert done.returncode == 1 and b"it is truncated or damaged" in done.stderr


WHOLE = [
    written(noise("f4", 3), "rgb", "separate", compression="zstd", tile=(16, 16)),
    written(ramps(), "rgb", compression="jpeg", rowsperstrip=16),
    by_pillow(
        Image.fromarray(ramps()), compression="tiff_lzw", save_all=True, append_images=[Image.new("P", (16, 16))]
    ),
]


@given(st.sampled_from(WHOLE), st.floats(0, 1))
def test_a_tiff_that_is_cut_short_is_an_error_unless_no_pixel_is_lost(whole, share):
    try:
        pages = read_pages(whole[: int(share * len(whole))], "it")
    except ImageError:
        assert share < 1
    else:
        np.testing.assert_equal(pages, read_pages(whole, "it"))
