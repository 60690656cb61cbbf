import io
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from helpers import plate, write
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from flawscope import ImageError
from flawscope.io.images import find_images, read_pages


def encoded(image, kind, **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def test_colours_come_back_in_rgb_order():
    red = Image.new("RGB", (20, 30), (200, 10, 20))
    (page,) = read_pages(encoded(red, "PNG"), "red")
    assert page.shape == (30, 20, 3)
    assert page[0, 0].tolist() == [200, 10, 20]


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
        (np.zeros((40, 40), np.float32), "float32"),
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
        assert pages[0].dtype in (np.uint8, np.uint16)


def test_folders_give_their_images_without_litter_and_survive_a_loop(tmp_path):
    for name in ("b.PNG", "sub/a.png", "phone.heic", "._b.png", "Thumbs.db", "notes.txt", ".trash/c.png"):
        write(tmp_path / name, plate(0)[:16, :16])
    (tmp_path / "sub" / "up").symlink_to(tmp_path)
    assert [str(path.relative_to(tmp_path)) for path in find_images([tmp_path])] == ["b.PNG", "phone.heic", "sub/a.png"]


def test_input_past_the_limits_is_refused_under_a_memory_cap(tmp_path):
    with (tmp_path / "long.png").open("wb") as file:
        file.truncate(2**33)
    (tmp_path / "wide.pgm").write_bytes(b"P5 13000 13000 65535 ")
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
    assert done.stdout.count("smaller pieces") == 3
