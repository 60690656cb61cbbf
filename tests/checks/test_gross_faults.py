"""What anyone can see is wrong, on drawn parts: one that lies anywhere at any angle, and one in a fixture."""

import cv2
import numpy as np
import pytest
from helpers import passing, plate

import flawscope

BLUE = (60, 90, 170)


def bar(serial, *, colour=BLUE, length=1.0, scale=1.0, at_xy=None, angle=None, onto=None):
    """A plastic bar with a hole near one end, on a grey belt."""
    rng = np.random.default_rng(serial)
    shape = np.zeros((448, 448), np.float32)
    cv2.rectangle(shape, (114, 189), (114 + round(220 * length), 259), 1, cv2.FILLED)
    cv2.circle(shape, (150, 224), 14, 0, cv2.FILLED)
    move = cv2.getRotationMatrix2D((224, 224), rng.uniform(0, 360) if angle is None else angle, scale)
    move[:, 2] += rng.uniform(-60, 60, 2) if at_xy is None else np.subtract(at_xy, 224)
    cover = cv2.warpAffine(shape, move, (448, 448))[..., None]
    face = np.add(colour, cv2.GaussianBlur(rng.normal(0, 25, (448, 448)), (0, 0), 2)[..., None])
    belt = 200 + cv2.GaussianBlur(rng.normal(0, 14, (448, 448)), (0, 0), 1)[..., None] if onto is None else onto
    return np.clip(cover * face + (1 - cover) * belt, 0, 255).astype(np.uint8)


def stained(image):
    soft = cv2.GaussianBlur(cv2.circle(np.zeros((448, 448), np.float32), (244, 224), 28, 0.6, cv2.FILLED), (0, 0), 9)
    return (image + soft[..., None] * (np.float32([150, 95, 30]) - image)).astype(np.uint8)


@pytest.fixture(scope="module")
def free():
    return flawscope.Inspector(flawscope.enroll(map(bar, range(12)), "bar"))


def test_good_parts_pass_wherever_they_lie_and_in_other_light(free):
    concluded = free.calibration.metadata.conclusions
    assert concluded.variation.rotates and not concluded.fixtured
    gains = [1, 1.15, 0.85, (1.03, 1, 0.97)] * 3
    assert (
        sum(
            passing(
                free, [np.clip(bar(50 + i) * x, 0, 255).astype(np.uint8) for i, x in enumerate(map(np.array, gains))]
            )
        )
        >= 11
    )


@pytest.mark.parametrize("colour", [(60, 150, 70), (190, 90, 150), (25, 38, 72)], ids=["green", "pink", "dark"])
def test_a_part_of_the_wrong_colour_is_named_so_and_outlined_whole(free, colour):
    result = free.inspect(bar(50, colour=colour, at_xy=(224, 224), angle=0))
    assert (result.defects[0].check, result.defects[0].kind) == ("colour", "wrong colour")
    assert "colour" in result.reasons and result.mask[200:250, 180:320].mean() > 0.9


def test_a_large_soft_stain_fails_on_colour(free):
    result = free.inspect(stained(bar(50, at_xy=(224, 224), angle=0)))
    assert "colour" in result.reasons and result.defects[0].centre == pytest.approx((244, 224), abs=15)


@pytest.mark.parametrize(
    "image",
    [
        bar(50, at_xy=(2000, 0)),
        bar(50, at_xy=(448, 224), angle=0),
        bar(50, at_xy=(224, 330), angle=0, onto=bar(51, at_xy=(224, 110), angle=0)),
        bar(50, length=0.7),
        bar(50, scale=0.85),
        bar(50, scale=1.15),
    ],
    ids=["no part", "half a part", "two parts", "an end missing", "too small", "too large"],
)
def test_a_part_that_is_not_all_there_once_and_at_its_size_fails_on_presence(free, image):
    result = free.inspect(image)
    assert "presence" in result.reasons and result.defects and result.mask.any()


def test_a_missing_hole_in_a_fixtured_part_is_found_where_it_should_be(inspector):
    result = inspector.inspect(plate(50, hole=False))
    assert "position" in result.reasons and "surface" not in result.reasons and result.mask[110, 120]
    assert result.defects[0].check != "surface" and result.defects[0].kind in (
        "missing or misplaced",
        "missing",
        "too much",
    )


def test_a_stain_is_the_surface_checks_and_its_kind_a_guess(inspector):
    result = inspector.inspect(plate(50, spot=True))
    assert "surface" in result.reasons and result.defects[0].check == "surface"
    assert result.defects[0].kind in inspector.calibration.metadata.descriptions
