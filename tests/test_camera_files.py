"""One part, saved in the ways that cameras and people save it."""

import numpy as np
import pytest
from helpers import plate
from PIL import Image

import flawscope


def deep(grey, white):
    return np.rint(grey * (white / 255)).astype(np.uint16)


def sideways(grey, path):
    orientation = Image.Exif()
    orientation[274] = 8
    Image.fromarray(np.rot90(grey, -1)).save(path, quality=96, exif=orientation)


def in_mode(mode, **options):
    return lambda grey, path: Image.fromarray(grey).convert(mode).save(path, **options)


SAVERS = {
    "16-bit.png": lambda grey, path: Image.fromarray(deep(grey, 65535)).save(path),
    "16-bit.tiff": lambda grey, path: Image.fromarray(deep(grey, 65535)).save(path, compression="tiff_lzw"),
    "alpha.png": in_mode("RGBA"),
    "grey alpha.png": in_mode("LA"),
    "palette.png": in_mode("P"),
    "Größe №1 零件.BMP": in_mode("RGB"),
    "netpbm.pgm": in_mode("L"),
    "lossy.webp": in_mode("RGB", quality=96),
    "progressive.jpeg": in_mode("RGB", quality=96, progressive=True),
    "print.jpg": in_mode("CMYK", quality=96),
    "sideways.jpg": sideways,
    "really a jpeg.png": in_mode("L", format="JPEG", quality=96),
}


@pytest.mark.parametrize("name", SAVERS)
@pytest.mark.parametrize(("spot", "verdict"), [(False, "pass"), (True, "reject")])
def test_each_kind_of_file_gets_the_verdict_of_the_plain_one(inspector, tmp_path, name, spot, verdict):
    SAVERS[name](plate(50, spot=spot), tmp_path / name)
    result = inspector.inspect(tmp_path / name)
    assert (result.verdict, result.mask.shape) == (verdict, (360, 480))


def test_a_defect_on_any_page_is_found(inspector, tmp_path):
    pages = [Image.fromarray(plate(50 + i, spot=i == 1)) for i in range(3)]
    pages[0].save(tmp_path / "pages.tif", save_all=True, append_images=pages[1:])
    result = inspector.inspect(tmp_path / "pages.tif")
    assert (result.verdict, result.page) == ("reject", 2)
    assert [page.verdict for page in result.pages] == ["pass", "reject", "pass"]
    assert result.mask.any()


@pytest.mark.heavy
def test_12_bits_in_16_work_when_the_good_images_are_like_that(inspector):
    twelve = flawscope.Inspector(flawscope.enroll([deep(plate(serial), 4095) for serial in range(6)], "plate"))
    for spot in (False, True):
        expected = inspector.inspect(plate(50, spot=spot))
        assert twelve.inspect(deep(plate(50, spot=spot), 4095)).score == pytest.approx(expected.score, abs=1e-3)
    with pytest.raises(flawscope.ImageError, match="bit depth"):
        twelve.inspect(deep(plate(50), 65535))


@pytest.mark.parametrize(
    "shown",
    [lambda grey: grey.astype(np.uint16) + 29950, lambda grey: np.where(grey < 31, np.nan, grey / 50 - 7).astype("f4")],
    ids=["thermal", "height"],
)
@pytest.mark.heavy
def test_a_narrow_band_of_values_takes_black_and_white_from_the_good_images(shown, tmp_path):
    flawscope.enroll([shown(plate(serial)) for serial in range(4)], "plate").save(tmp_path / "a.recipe")
    inspector = flawscope.Inspector(tmp_path / "a.recipe")
    verdicts = [inspector.inspect(shown(plate(50, spot=spot))).verdict for spot in (False, True)]
    assert verdicts == ["pass", "reject"]
    for other in (shown(plate(50)) + 1000, plate(50)):
        with pytest.raises(flawscope.ImageError, match="but the good images lie between"):
            inspector.inspect(other)


@pytest.mark.heavy
def test_12_bits_in_16_against_8_bit_good_images_is_an_error(inspector):
    with pytest.raises(flawscope.ImageError, match="12 bits"):
        inspector.inspect(deep(plate(50), 4095))
