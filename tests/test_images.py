import io
import os
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from helpers import plate, write
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image, ImageOps

from flawscope import ImageError
from flawscope.io.images import encode_lossless, find_images, read_pages
from flawscope_client import wire


def encoded(image, kind, **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def test_colours_come_back_in_rgb_order():
    red = Image.new("RGB", (20, 30), (200, 10, 20))
    (page,) = read_pages(encoded(red, "PNG"), "red")
    assert page.shape == (30, 20, 3)
    assert page[0, 0].tolist() == [200, 10, 20]


@pytest.mark.parametrize(
    ("kind", "mode"),
    [
        *(("PNG", mode) for mode in ("1", "LA", "P", "RGBA")),
        *(("JPEG2000", mode) for mode in ("L", "LA", "RGBA", "CMYK")),
        *(("JPEG", "RGB"), ("JPEG", "CMYK"), ("WEBP", "RGBA"), ("BMP", "P"), ("BMP", "RGBA"), ("PPM", "1")),
    ],
)
@pytest.mark.parametrize("tagged", [False, True])
def test_other_formats_are_upright_and_undarkened_as_in_pillow(kind, mode, tagged):
    image, turned = Image.fromarray(np.random.default_rng(0).integers(256, size=(20, 30, 4), dtype="u1")), Image.Exif()
    turned[274] = 6
    data = encoded(
        (image.convert("RGB") if mode == "P" else image).convert(mode), kind, **{"exif": turned} if tagged else {}
    )
    expected = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGB"), int)
    assert np.abs(np.atleast_3d(read_pages(data, "it")[0]) - expected).max() <= 1


@pytest.mark.parametrize("data", [b"P5 16 16 15 " + bytes(range(16)) * 16, b"P2 16 16 15 " + b"0 15 " * 128])
def test_a_four_bit_pgm_reaches_white(data):
    np.testing.assert_array_equal(read_pages(data, "it")[0], Image.open(io.BytesIO(data)))


PIXELS = arrays(
    st.sampled_from(["u1", "u2", ">u2", "u4", "i2", "i4", "f2", "f4", ">f4", "f8"]),
    st.sampled_from([(16, 17), (17, 16, 1), (16, 17, 3), (16, 17, 4)]),
)


@given(PIXELS)
def test_an_array_that_the_client_sends_or_a_recipe_stores_comes_back_bit_for_bit(pixels):
    (page,) = read_pages(pixels, "it")
    with np.errstate(over="ignore"):
        expected = pixels.astype(pixels.dtype.name if pixels.dtype.name in ("uint8", "uint16") else np.float32)
    np.testing.assert_array_equal(np.atleast_3d(page), np.atleast_3d(expected)[..., :3], strict=True)
    stored = encode_lossless(page)
    assert stored == encode_lossless(page.copy()) and stored.startswith(b"II*" if page.dtype == "f4" else b"\x89PNG")
    for data in (wire.encoded(pixels), stored):
        (back,) = read_pages(data, "it")
        assert (back.dtype, back.shape, back.tobytes()) == (page.dtype, page.shape, page.tobytes())


def test_pfm_is_what_other_programs_take_it_for():
    heights = np.random.default_rng(0).normal(size=(16, 20)).astype(np.float32)
    np.testing.assert_array_equal(Image.open(io.BytesIO(wire.encoded(heights))), heights)
    for data in (encoded(Image.fromarray(heights), "PPM"), b"Pf\n20 16\n1\n" + heights[::-1].astype(">f4").tobytes()):
        np.testing.assert_array_equal(read_pages(data, "it")[0], heights)
        with pytest.raises(ImageError, match="truncated"):
            read_pages(data[:-1], "it")


def test_a_tiff_cut_anywhere_never_loses_a_page_unnoticed():
    pages = [Image.new("L", (16, 16), level) for level in (10, 200)]
    whole = encoded(pages[0], "TIFF", save_all=True, append_images=pages[1:])
    refused = 0
    for length in range(len(whole)):
        try:
            assert [page[0, 0] for page in read_pages(whole[:length], "cut")] == [10, 200], length
        except ImageError:
            refused += 1
    assert refused > 0.9 * len(whole)


def test_an_animation_is_refused_since_only_its_first_frame_would_be_seen():
    frames = [Image.new("L", (16, 16), level) for level in (10, 200)]
    with pytest.raises(ImageError, match="animation"):
        read_pages(encoded(frames[0], "PNG", save_all=True, append_images=frames[1:]), "it")


def test_a_tiffs_thumbnail_is_not_taken_for_a_page():
    thumbnail = Image.new("L", (16, 16))
    thumbnail.encoderinfo = {"tiffinfo": {254: 1}}
    data = encoded(Image.new("L", (64, 64)), "TIFF", save_all=True, append_images=[thumbnail])
    assert [page.shape for page in read_pages(data, "scan")] == [(64, 64)]


@pytest.mark.parametrize("side", [13_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    png = bytearray(encoded(Image.new("L", (16, 16)), "PNG"))
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    with pytest.raises(ImageError, match="160,000,000 pixels"):
        read_pages(bytes(png), "huge")


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (b"", "empty"),
        (b"not an image", "not a readable image"),
        ("no/such/file.png", "No such file"),
        (np.zeros((40, 40), np.int64), "int64"),
        (np.zeros((3, 40, 40), np.uint8), "shape"),
        (np.zeros((4, 400), np.uint8), "at least 16"),
        (None, "NoneType"),
    ],
)
def test_what_is_no_image_gets_an_error_that_names_the_cause(image, cause):
    with pytest.raises(ImageError, match=cause):
        read_pages(image, "it")


@given(st.sampled_from(["PNG", "JPEG", "TIFF", "BMP", "WEBP", "PPM"]), st.integers(0, 200), st.integers(0, 255))
def test_a_damaged_header_gives_pixels_or_an_image_error(kind, place, value):
    data = bytearray(encoded(Image.fromarray(plate(0)[:48, :64]), kind))
    data[place % len(data)] = value
    try:
        pages = read_pages(bytes(data), "it")
    except ImageError as error:
        assert str(error).startswith("it ")
    else:
        assert pages[0].dtype in (np.uint8, np.uint16, np.float32)


def test_folders_give_their_images_without_litter_and_survive_a_loop(tmp_path):
    for name in ("b.PNG", "sub/a.png", "phone.heic", "._b.png", "Thumbs.db", "notes.txt", ".trash/c.png"):
        write(tmp_path / name, plate(0)[:16, :16])
    (tmp_path / "sub" / "up").symlink_to(tmp_path)
    assert [str(path.relative_to(tmp_path)) for path in find_images([tmp_path])] == ["b.PNG", "phone.heic", "sub/a.png"]


def test_whatever_may_be_an_image_is_found_and_the_rest_is_counted(tmp_path, caplog):
    png = encoded(Image.new("L", (16, 16)), "PNG")
    images = {"a.j2k": png, "b.tga": png, "c": png, "d.png.001": png, "empty": b"", "error.png": b"Not found\n"}
    images |= {"grey": b"z" * 9999, "plain": b"P2\n16 16 255\n0 0\n", "~e.bmp": png}
    others = {"README": "Größe\n".encode(), "run.py": b"pass", "a.xlsx": b"PK\3\4", "f.png.tmp": png, "._c": png}
    for name, data in (images | others).items():
        (tmp_path / name).write_bytes(data)
    (tmp_path / "moved").symlink_to(tmp_path / "nowhere")
    os.mkfifo(tmp_path / "pipe.png")
    assert [path.name for path in find_images([tmp_path])] == sorted([*images, "moved"])
    assert "Skipped 6 files" in caplog.text and "'README'" in caplog.text


def test_input_past_the_limits_is_refused_under_a_memory_cap(tmp_path):
    with (tmp_path / "long.png").open("wb") as file:
        file.truncate(2**33)
    (tmp_path / "wide.pgm").write_bytes(b"P5 13000 13000 65535 ")
    (tmp_path / "wide.pfm").write_bytes(b"PF 13000 13000 -1 ")
    pages = [Image.new("1", (16, 16))] * 257
    pages[0].save(tmp_path / "pages.tif", save_all=True, append_images=pages[1:])
    program = """
import pathlib, resource, psutil
from flawscope.io.images import ImageError, read_pages
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**26,) * 2)
for path in sorted(pathlib.Path().iterdir()):
    try:
        read_pages(path, path.name)
    except ImageError as error:
        print(error)
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout.count("smaller pieces") == 4
