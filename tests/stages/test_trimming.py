import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flawscope.stages import bppc, tiles, trimming, windows

SIDE = 100


def square(low, high):
    inside = np.zeros((SIDE, SIDE), bool)
    inside[low:high, low:high] = True
    return inside


def trimmed(sam_has):
    """A region from 30 to 70 with a peak of 4 px, on a slope that reaches to 25, and another region in a corner."""
    relief = np.select([square(48, 52), square(30, 70) | square(0, 8), square(25, 75)], [1, 0.5, 0.35]).astype(
        np.float32
    )
    prompt = bppc.Prompt(np.float32([[0.5, 0.5]]), np.array([bppc.POSITIVE]))
    return trimming.trim(relief > 0.4, relief, [((0, 0, SIDE), prompt, np.where(sam_has, 20, -20).astype(np.float32))])


def test_sam_trims_the_prompted_region_and_leaves_another_alone():
    np.testing.assert_array_equal(trimmed(square(40, 60)), square(40, 60) | square(0, 8))


def test_sam_may_widen_a_region_only_as_far_as_the_map_suspects():
    np.testing.assert_array_equal(trimmed(square(10, 90)), square(25, 75) | square(0, 8))


def test_where_sam_outlines_something_else_the_maps_outline_stays():
    np.testing.assert_array_equal(trimmed(square(80, 95)), square(30, 70) | square(0, 8))


@given(st.integers(60, 900), st.integers(60, 900), st.floats(0, 1), st.floats(0, 1), st.booleans())
def test_a_spot_lies_at_one_place_in_a_windows_pixels_its_map_and_its_box(height, width, down, across, crop):
    top, left = round(down * (height - 20)), round(across * (width - 20))
    image, box = np.zeros((height, width), np.uint8), np.array([left, top, left + 20, top + 20])
    image[top : top + 20, left : left + 20] = 255
    window = windows.around(box, (height, width), 0) if crop else windows.whole((height, width))
    in_pixels = bppc.bounds(tiles.window_pixels(image, window, 224)[..., 0] > 160)
    in_map = bppc.bounds(windows.sample(image.astype(np.float32), window, 224, (height, width)) > 160)
    assert in_pixels == pytest.approx(windows.to_cells(box, window, 224), abs=2)
    assert in_map == pytest.approx(in_pixels, abs=2)
