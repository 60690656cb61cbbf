import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flawscope.stages import screening, tiles, zoom


def expert(*spots, grid_hw=(32, 32)):
    """Each spot is x, y and side in patches, and its value."""
    heat = np.zeros((4 * grid_hw[0], 4 * grid_hw[1]), np.float32)
    for x, y, side, value in spots:
        heat[4 * y : 4 * (y + side), 4 * x : 4 * (x + side)] = value
    return heat


def test_nothing_over_the_threshold_gives_no_region():
    assert zoom.regions(expert((5, 5, 3, 0.29)), 3, (8,)) == []


def test_each_cluster_gets_the_smallest_square_that_holds_it_with_a_margin_the_hottest_first():
    found = zoom.regions(expert((4, 4, 2, 0.5), (20, 10, 6, 0.9), (10, 26, 2, 0.4)), 3, (4, 8, 16))
    assert found == [(19, 9, 27, 17), (3, 3, 7, 7), (9, 25, 13, 29)]


def test_one_small_flaw_is_one_region_and_stays_inside_the_frame():
    assert zoom.regions(expert((30, 0, 2, 0.9)), 3, (8,)) == [(24, 0, 32, 8)]


@given(st.integers(2, 60), st.integers(2, 60), st.integers(0, 1000), st.floats(0.31, 3))
def test_regions_are_squares_in_the_frame_the_first_on_the_peak_and_never_by_chance(rows, columns, seed, top):
    heat = np.random.default_rng(seed).random((4 * rows, 4 * columns), np.float32) ** 9 * np.float32(top)
    found = zoom.regions(heat, 3, (3, 8))
    assert found == zoom.regions(heat, 3, (3, 8)) and len(found) <= 3
    for left, up, right, down in found:
        assert 0 <= left < right <= columns and 0 <= up < down <= rows and right - left == down - up
    assert (zoom.under(heat, found[0]).max() == heat.max()) if heat.max() > 0.3 else not found


@given(st.integers(2, 70), st.integers(2, 70), st.integers(0, 1000))
def test_forced_regions_lie_in_the_frame_and_cover_much_of_it(rows, columns, seed):
    found = zoom.forced_regions((rows, columns), (8,), 1000, np.random.default_rng(seed))
    covered = np.zeros((rows, columns), bool)
    for left, top, right, bottom in found:
        assert 0 <= left < right <= columns and 0 <= top < bottom <= rows
        covered[top:bottom, left:right] = True
    assert covered.mean() >= 0.4


def test_a_region_goes_to_the_tile_that_holds_it():
    tiling = tiles.Tiling((10, 36), (10, 20), (0,), (0, 16), 14)
    held = tiles.sort_into_tiles([(1, 1, 5, 5), (15, 0, 23, 8), (30, 2, 34, 6)], tiling)
    assert held == {(0, 0, 20, 10): [(1, 1, 5, 5)], (16, 0, 36, 10): [(16, 0, 23, 8), (30, 2, 34, 6)]}


def test_a_crop_has_the_cameras_pixels_and_an_anchor_is_black_elsewhere():
    frame = np.arange(1, 40 * 80 + 1).reshape(40, 80)
    np.testing.assert_array_equal(zoom.crop(frame, (2, 1, 4, 3), (4, 8)), frame[10:30, 20:40])
    anchor = zoom.anchor(frame, (2, 1, 4, 3), (4, 8))
    assert np.count_nonzero(anchor) == 400 and (anchor[10:30, 20:40] == frame[10:30, 20:40]).all()


def test_a_node_is_the_crops_features_averaged_into_its_box():
    stages = np.random.default_rng(0).normal(size=(2, 4, 4, 600)).astype(np.float32)
    placed = zoom.node(stages, (3, 1, 5, 3), (4, 6))
    np.testing.assert_allclose(placed[:, 1:3, 3:5], stages.reshape(2, 2, 2, 2, 2, 600).mean((2, 4)), atol=1e-6)
    assert np.count_nonzero(placed) == 2 * 4 * 600


def test_pasting_mixes_by_the_weight_inside_a_box_and_changes_nothing_outside():
    closer = [((0, 2, 4, 6), np.full((16, 16), 3, np.float32)), ((0, 2, 4, 6), np.full((16, 16), 7, np.float32))]
    mixed = zoom.paste(np.ones((32, 32), np.float32), closer, 0.25)
    assert mixed[16, 0] == mixed[16, 8] == pytest.approx(0.75 + 0.25 * 5)
    assert (mixed[:8] == 1).all() and (mixed[:, 16:] == 1).all() and 1 < mixed[8, 8] < 2


def test_a_short_spot_is_levelled_and_a_long_thin_one_is_not():
    heat = np.full((60, 60), 0.1, np.float32)
    heat[5:10, 5:10], heat[40, 10:50] = 5, 1
    screened = screening.without_spots(heat, 20)
    assert screened[5:10, 5:10].max() < 1 and (screened[40, 10:50] == 1).all()
