import numpy as np

from flawscope.stages import layout

DESIGN = np.random.default_rng(0).normal(0, 0.15, (20, 24, 16)).astype(np.float32)


def part(serial, shift=0):
    return np.roll(DESIGN, shift, axis=1) + np.random.default_rng(serial).normal(0, 0.01, DESIGN.shape).astype("f4")


def test_a_part_sits_still_if_it_moves_by_no_more_than_two_patches():
    assert layout.is_fixtured([part(i, i % 3) for i in range(4)])
    assert not layout.is_fixtured([part(i, 6 * i) for i in range(4)])


def test_a_component_that_has_moved_is_missing_from_its_place_though_every_patch_is_known():
    known, moved = layout.learn([part(i) for i in range(4)], []), part(9)
    moved[2:7, 2:7], moved[12:17, 15:20] = part(9)[12:17, 15:20], part(9)[2:7, 2:7]
    found = layout.missing(moved, known)
    assert min(found[4, 4], found[14, 17]) > 0.3 and found[14, 4] == 0
    assert layout.missing(part(9, shift=1), known)[:, :16].max() == 0


def test_a_variant_that_one_good_part_shows_is_not_missing_anything():
    parts = [part(i) for i in range(13)]
    for variant in parts[-2:]:
        variant[5:12, 5:12] *= -1
    assert layout.missing(parts[-1], layout.learn(parts[:-1], [])).max() == 0
