"""Equations 24 to 36, worked by hand."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from flawscope.stages import bppc
from flawscope.stages.bppc import BOTTOM_RIGHT, NEGATIVE, POSITIVE, TOP_LEFT
from flawscope.stages.geometry import far_apart

SIDE = 20
ALL = (0, 0, SIDE, SIDE)
FLAT = np.ones((2, 5, 5), np.float32)


def heat_in(rows, columns):
    heat = np.zeros((SIDE, SIDE), np.float32)
    heat[rows, columns] = 1
    return heat


def prompt_for(heat, box=ALL, embedding=FLAT):
    """The points in cells, by label."""
    prompt = bppc.combine(box, heat, heat > 0.5, embedding, percentile=0)
    points = np.round(prompt.points_xy * SIDE, 3)
    return [points[prompt.labels == label].tolist() for label in (POSITIVE, NEGATIVE, TOP_LEFT, BOTTOM_RIGHT)]


def test_boxes_are_ranked_by_mean_heat_and_not_by_its_sum():
    heat = heat_in(slice(0, 4), slice(0, 4))
    whole, half, corner, cold = ALL, (2, 0, 6, 4), (0, 0, 1, 1), (9, 9, 12, 12)  # means 0.04, 0.5, 1 and 0
    assert bppc.top_boxes([whole, cold, half, corner, (3, 3, 3, 9)], heat, 3) == [corner, half, whole]


def test_a_box_is_tightened_to_its_own_hot_cells_less_the_coolest():
    heat = heat_in(slice(4, 9), slice(5, 13))
    heat[15, 15], heat[0, 0] = 0.6, 1  # The first is the coolest of 41, and the second lies outside the box.
    assert bppc.bounds(bppc.tighten((2, 2, 18, 18), heat, heat > 0.5, 5)) == (5, 4, 13, 9)
    assert bppc.bounds(bppc.tighten((2, 2, 18, 18), heat, heat > 0.5, 0)) == (5, 4, 16, 16)


@pytest.mark.parametrize(("cells", "count"), [(1, 1), (70, 2), (400, 3)])
def test_the_number_of_points_follows_the_regions_share_within_bounds(cells, count):
    assert bppc.point_count(np.arange(400).reshape(SIDE, SIDE) < cells) == count


def test_farthest_point_sampling_starts_at_the_first_and_goes_to_the_far_end_then_the_middle():
    candidates = np.array([[1, 0], [2, 0], [5, 0], [9, 0], [0, 0]])
    assert candidates[far_apart(candidates, 3)].tolist() == [[1, 0], [9, 0], [5, 0]]


def test_positive_points_cover_both_peaks_and_do_not_bunch_on_the_hotter():
    heat = heat_in(slice(8, 12), slice(0, SIDE))
    heat[9:11, 2:5], heat[9:11, 15:18], heat[9, 3] = 3, 2, 4
    first, second = bppc.positive_points(heat, heat > 0.5, 2).tolist()
    assert first == [3, 9] and second[0] >= 15


def test_the_ring_is_the_dilation_less_the_region_inside_the_padded_box():
    region = heat_in(slice(5, 7), slice(5, 8)) > 0
    ring = bppc.ring(region, (5, 5, 8, 7), 1)
    assert ring.sum() == 4 * 5 - 2 * 3 and not (ring & region).any()


def test_similarity_is_the_cosine_with_the_regions_mean_feature():
    embedding = np.array([[[1, 0], [1, -1]], [[0, 1], [1, -1]]], np.float32)  # (1, 0) (0, 1) above (1, 1) (-1, -1)
    top_row = np.array([[True, True], [False, False]])
    np.testing.assert_allclose(bppc.similarity(embedding, top_row), [[0.5**0.5] * 2, [1, -1]], atol=1e-6)


def test_negative_points_lie_on_the_side_of_the_ring_that_is_unlike_the_region():
    embedding = np.zeros((2, 5, 5), np.float32)
    embedding[0, :, :3] = embedding[1, :, 3:] = 1  # Another material begins at x = 12.
    _, negatives, _, _ = prompt_for(heat_in(slice(8, 12), slice(8, 12)), embedding=embedding)
    assert negatives[0][0] > 12 and all(x > 10 for x, _ in negatives)


def test_an_empty_map_gives_no_prompt():
    cold = np.zeros((SIDE, SIDE), np.float32)
    assert bppc.combine(ALL, cold, cold > 0.5, FLAT, 2) is None


def test_one_pixel_is_one_positive_point_in_a_box_of_one_cell():
    positives, negatives, top_left, bottom_right = prompt_for(heat_in(7, 3))
    assert (positives, top_left, bottom_right) == ([[3.5, 7.5]], [[3, 7]], [[4, 8]])
    assert negatives and all(1 <= max(abs(x - 3.5), abs(y - 7.5)) <= 2 for x, y in negatives)


def test_a_straight_scratch_has_negatives_though_it_fills_its_box():
    positives, negatives, top_left, bottom_right = prompt_for(heat_in(10, slice(2, 18)))
    assert (top_left, bottom_right, {y for _, y in positives}) == ([[2, 10]], [[18, 11]], {10.5})
    assert negatives and not any(y == 10.5 and 2 < x < 18 for x, y in negatives)


def test_a_region_at_the_border_keeps_its_points_inside():
    _, negatives, top_left, bottom_right = prompt_for(heat_in(slice(0, 3), slice(17, SIDE)))
    assert (top_left, bottom_right) == ([[17, 0]], [[20, 3]])
    assert negatives and all(15 < x < 20 and 0 < y < 5 for x, y in negatives)


def test_the_mask_with_the_highest_predicted_iou_is_chosen():
    assert bppc.best_mask(np.array([[10], [20], [30]]), np.array([0.5, 0.9, 0.7])) == [20]


@given(arrays(np.float32, (SIDE, SIDE), elements=st.sampled_from([0, 0.25, 0.75, 1])))
def test_on_any_map_positives_are_hot_and_in_the_box_and_negatives_are_not_hot(heat):
    if not (heat > 0.5).any():
        return
    positives, negatives, [(left, top)], [(right, bottom)] = prompt_for(heat)
    assert positives and all(heat[int(y), int(x)] > 0.5 and left < x < right and top < y < bottom for x, y in positives)
    assert all(heat[int(y), int(x)] < 0.5 for x, y in negatives)
