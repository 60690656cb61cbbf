import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from flawscope.stages import tiles

sides = st.integers(16, 12_000)


@given(sides, sides, st.sampled_from([1, 2]))
def test_cutting_and_stitching_gives_every_patch_back_in_its_place(height, width, cells):
    tiling = tiles.plan((height, width), 32, 14)
    numbered = np.arange(np.prod(tiling.grid_hw) * cells**2).reshape(np.multiply(tiling.grid_hw, cells))
    small = tiles.Tiling(tiling.grid_hw, tiling.tile_hw, tiling.tops, tiling.lefts, patch_px=cells)
    np.testing.assert_array_equal(tiles.stitch(tiles.cut(numbered, small), tiling), numbered)


@given(sides, sides)
def test_no_frame_is_squashed_or_shrunk_past_four_and_tiles_stay_small(height, width):
    tiling = tiles.plan((height, width), 32, 14)
    rows, columns = tiling.grid_hw
    assert max(tiling.tile_hw) <= 64 and np.prod(tiling.tile_hw) <= 1.3 * 32**2
    assert (rows + 0.5) * 14 >= height / 4 and (columns + 0.5) * 14 >= width / 4
    assert min(rows, columns) == 2 or abs(rows * width - columns * height) <= (height + width) / 2


def test_a_square_is_one_tile_and_a_line_scan_keeps_its_pixels():
    assert tiles.plan((900, 900), 32, 14) == tiles.Tiling((32, 32), (32, 32), (0,), (0,), 14)
    assert tiles.plan((252, 4200), 32, 14).grid_hw == (18, 300)


def test_frames_that_differ_by_a_few_pixels_are_encoded_alike():
    assert {tiles.nearest_usual_size((height, 500), (1260, 500)) for height in range(1200, 1320)} == {(1260, 500)}
