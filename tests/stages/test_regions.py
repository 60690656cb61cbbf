import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flawscope.stages import regions
from flawscope.stages.fusion import upsampled


def test_a_rectangle_and_a_slanted_line_are_measured_as_drawn():
    mask, scores = np.zeros((200, 400), np.uint8), np.ones((20, 40), np.float32)
    mask[10:30, 40:100] = 1
    cv2.line(mask, (200, 100), (280, 160), 1)
    scores[10:, 20:] = 2
    line, rectangle = regions.measure(mask.astype(bool), scores, mm_per_px=0.5)
    assert (rectangle.box, rectangle.area, rectangle.length, rectangle.centre) == (
        (40, 10, 100, 30),
        1200,
        60,
        (70, 20),
    )
    assert (rectangle.area_mm2, rectangle.length_mm, rectangle.centre_mm) == (300, 30, (35, 10))
    assert (line.length, line.score, rectangle.score) == (pytest.approx(101, abs=1), 2, 1)


def test_a_faint_defect_is_outlined_beside_a_strong_one_and_a_fainter_one_is_not():
    heat = np.full((32, 32), 0.1, np.float32)
    heat[5, 5], heat[20, 20], heat[27, 8] = 9, 1, 0.7
    mask = regions.to_mask(regions.relief(upsampled(heat), 0.8), (320, 320))
    assert (mask[55, 55], mask[205, 205], mask[275, 85]) == (True, True, False)


@given(st.integers(16, 700), st.integers(16, 700), st.integers(0, 31), st.integers(0, 31))
def test_one_hot_patch_is_outlined_at_its_place_in_an_image_of_any_size(height, width, row, column):
    heat = np.full((32, 32), 0.1, np.float32)
    heat[row, column] = 2
    anomaly_map = upsampled(heat)
    mask = regions.to_mask(regions.relief(anomaly_map, 0.8), (height, width))
    (defect,) = regions.measure(mask, anomaly_map, None)
    assert defect.centre[0] == pytest.approx((column + 0.5) * width / 32, abs=1 + width / 100)
    assert defect.centre[1] == pytest.approx((row + 0.5) * height / 32, abs=1 + height / 100)
