from functools import cache

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from flawscope.inference.preprocess import Tile
from flawscope.runtimes.target import choose
from flawscope.stages import merging

ENGINES = cache(choose().engine)


def merged(pixels):
    return Tile.of_patches(pixels, 14, ENGINES).merged()


def half_plain(rows, columns, seed=0):
    """Noise on the left, and an even grey on the right."""
    pixels = np.random.default_rng(seed).integers(256, size=(14 * rows, 14 * columns, 3), dtype=np.uint8)
    pixels[:, 7 * columns :] = 90
    return pixels


@given(st.integers(2, 40), st.integers(2, 40), st.integers(0, 9))
def test_a_stand_in_is_a_plain_neighbour_that_stands_for_itself(rows, columns, seed):
    pixels = half_plain(rows, columns, seed)
    numbers, own = merged(pixels), merging.all_patches((rows, columns))
    assert np.array_equal(numbers.ravel()[numbers], numbers)
    assert np.abs(np.subtract(np.divmod(numbers, columns), np.divmod(own, columns))).max() <= 1
    assert np.array_equal(numbers[:, : columns // 2], own[:, : columns // 2])


def test_three_quarters_of_plain_ground_are_skipped_but_not_a_faint_mark_on_it():
    pixels = half_plain(32, 32)
    assert 640 <= len(np.unique(merged(pixels))) < 640 + 48
    pixels[16:22, 240:246] += 8
    assert merged(pixels)[1, 17] == 32 + 17
