import cv2
import numpy as np
import pytest
from helpers import plate

from flawscope.stages import copies, snapping


def test_photographs_of_one_part_are_copies_and_parts_of_one_mould_are_not():
    noisy = plate(0) * 1.05 + np.random.default_rng(1).normal(0, 1.5, (360, 480))
    again = np.roll(cv2.convertScaleAbs(noisy), (3, -2), (0, 1))
    images = [plate(0), plate(1), again, plate(2, grain=10), plate(3, grain=10)]
    assert copies.group_copies([copies.thumbnail(each) for each in images]) == [0, 1, 0, 2, 3]


@pytest.mark.parametrize(("shade", "diameter"), [(60, 19), (175, 61)])
def test_a_region_snaps_to_a_distinct_spot_and_otherwise_stays(shade, diameter):
    frame = cv2.circle(plate(0, grain=10), (250, 180), 9, shade, cv2.FILLED)
    region = cv2.circle(np.zeros_like(frame), (250, 180), 30, 1, cv2.FILLED) > 0
    assert snapping.snapped(region.copy(), region, frame, 14).any(axis=0).sum() == pytest.approx(diameter, abs=2)
