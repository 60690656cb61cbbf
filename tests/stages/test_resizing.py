"""The first graph, against OpenCV and SciPy."""

from functools import cache

import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from flawscope.inference.preprocess import Preprocessed, Tile
from flawscope.runtimes.target import choose
from flawscope.stages import foreground, tiles

ENGINES = cache(choose().engine)


def blotches(*shape):
    return np.random.default_rng(shape).integers(256, size=shape, dtype=np.uint8)


@given(st.integers(2, 21), st.integers(2, 21), st.sampled_from([0.3, 0.9, 1, 1.1, 2, 2.7, 4, 7]), st.booleans())
def test_tiles_are_the_frame_as_opencv_resizes_it(rows, columns, scale, grey):
    frame = blotches(round(8 * rows * scale), round(8 * columns * scale), *[3] * (not grey))
    tile_hw = (min(rows, 12), min(columns, 12))
    starts = (tuple(sorted({0, length - side})) for length, side in zip((rows, columns), tile_hw, strict=True))
    image = Preprocessed(frame.shape[:2], lambda: frame, tiles.Tiling((rows, columns), tile_hw, *starts, 8))
    ours = tiles.stitch([np.asarray(each.pixels)[0] for each in image.cut(ENGINES)], image.tiling)
    kind = cv2.INTER_AREA if scale > 1 else cv2.INTER_CUBIC
    expected = np.atleast_3d(cv2.resize(frame, (8 * columns, 8 * rows), interpolation=kind))
    assert ours.shape == (8 * rows, 8 * columns, 3) and np.abs(ours.astype(int) - expected).max() <= 1


def test_colours_and_edges_are_those_of_cielab():
    shades = blotches(10, 14, 3)
    tile = Tile.of_patches(np.kron(shades, np.ones((7, 7, 1), np.uint8)), 14, ENGINES)
    lab = cv2.cvtColor(shades / np.float32(255), cv2.COLOR_RGB2LAB)  # from a table, which is up to 0.5 off
    np.testing.assert_allclose(tile.colours, lab.reshape(5, 2, 7, 2, 3).mean(axis=(1, 3)) * (0.3, 1, 1), atol=0.5)
    gradient = ndimage.morphological_gradient(lab, (3, 3, 1), mode="nearest")
    np.testing.assert_allclose(tile.edges, np.linalg.norm(gradient, axis=2), atol=1)


@given(st.integers(2, 20), st.integers(2, 20))
def test_the_barrier_is_the_lowest_level_at_which_a_flood_from_the_border_arrives(rows, columns):
    edges = np.float32(blotches(2 * rows, 2 * columns) // 32)
    expected, border = (
        np.zeros_like(edges),
        np.pad(np.zeros(np.subtract(edges.shape, 2), bool), 1, constant_values=True),
    )
    for level in range(7, -1, -1):
        expected[ndimage.binary_propagation(border & (edges <= level), mask=edges <= level)] = level
    narrowed = ndimage.minimum_filter(expected, 3, mode="nearest").reshape(rows, 2, columns, 2).mean(axis=(1, 3))
    np.testing.assert_allclose(foreground.barrier(edges), narrowed)
