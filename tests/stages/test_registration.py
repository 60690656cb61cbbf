import cv2
import numpy as np
import pytest
from helpers import moved, plate
from hypothesis import given, settings
from hypothesis import strategies as st

from flawscope.stages import pockets, registration

POINTS = np.array([(120, 110, 1), (335, 270, 1)])
TURNED = registration.fit(moved(plate(0))[0], [moved(plate(i), 70 * i)[0] for i in range(1, 5)], None, None)


@settings(max_examples=20)
@given(st.floats(-180, 180), st.integers(-25, 25), st.integers(-25, 25))
def test_points_follow_a_part_that_turns_and_shifts(angle, right, down):
    image, move = moved(plate(50, spot=True), angle, (right, down))
    drawn = np.column_stack([POINTS @ moved(plate(0))[1].T, (1, 1)])
    assert drawn @ TURNED.pose(image).T * image.shape[::-1] == pytest.approx(POINTS @ move.T, abs=3)


def test_a_mirrored_part_is_followed_if_good_ones_were_mirrored():
    template = registration.fit(plate(0), [plate(i)[:, :: (-1) ** i] for i in range(1, 5)], None, None)
    assert pytest.approx(abs(POINTS[:, :2] - (480, 0)), abs=3) == POINTS @ template.pose(plate(50)[:, ::-1]).T * (
        480,
        360,
    )


def test_another_thing_is_not_found_and_a_texture_is_not_followed():
    grain = [
        cv2.GaussianBlur(np.random.default_rng(i).integers(256, size=(400, 400), dtype=np.uint8), (0, 0), 3)
        for i in range(5)
    ]
    assert not TURNED.pose(grain[0]).size
    still = registration.fit(grain[0], grain[1:4], None, None).pose(grain[4])
    assert pytest.approx(POINTS[:, :2], abs=0.01) == POINTS @ still.T * 400


@given(st.integers(200, 900), st.integers(500, 900), st.integers(1, 9), st.integers(1, 28))
def test_pockets_are_of_one_size_and_cover_the_tray(width, height, columns, rows):
    boxes = pockets.boxes((height, width), columns, rows, None, "")
    cut = [pockets.cut(np.ones((height, width), bool), box) for box in boxes.values()]
    assert len(boxes) == columns * rows and len({each.shape for each in cut}) == 1
    assert pockets.joined(cut, list(boxes.values()), (height, width)).all()
