from types import SimpleNamespace

import cv2
import numpy as np

from flawscope.checks.interface import Examples, Patches
from flawscope.checks.position import Position, is_fixtured
from flawscope.inference import graphs
from flawscope.runtimes.target import choose

DESIGN = cv2.GaussianBlur(np.random.default_rng(0).normal(0, 0.5, (24, 28, 48)).astype(np.float32), (0, 0), 1.5)


def part(serial, shift=0):
    keys = np.roll(DESIGN, shift, axis=1) + np.random.default_rng(serial).normal(0, 0.01, DESIGN.shape).astype("f4")
    return SimpleNamespace(patches=Patches(keys, np.ones((24, 28), np.float32), np.ones((24, 28), bool)))


def heat_of(check, frame):
    def run(*outputs, **inputs):
        return map(np.asarray, graphs.run(choose().engine, "position", *outputs, **inputs))

    keys, sources = frame.patches.keys.reshape(24 * 28, -1), np.arange(24 * 28).reshape(24, 28)
    return check.score(SimpleNamespace(keys=keys, sources=sources, counted=frame.patches.counted), run).heat


def test_parts_are_fixtured_if_they_lie_in_one_place_even_exactly():
    assert is_fixtured([part(0).patches] * 4) and is_fixtured([part(i).patches for i in range(4)])
    assert not is_fixtured([part(i, 6 * i).patches for i in range(4)])


def test_swapped_components_fail_though_every_patch_is_known_and_a_small_shift_does_not():
    check, swapped = Position.fit(Examples([part(i) for i in range(4)], fixtured=True)), part(9)
    keys = swapped.patches.keys
    keys[3:9, 3:9], keys[14:20, 18:24] = keys[14:20, 18:24].copy(), keys[3:9, 3:9].copy()
    heat = heat_of(check, swapped)
    assert min(heat[6, 6], heat[17, 21]) > Position.least > heat[17, 6]
    assert heat_of(check, part(9, shift=2)).max() < Position.least


def test_a_variant_passes_if_one_good_part_shows_it():
    parts = [part(i) for i in range(40)]
    for variant in parts[-2:]:
        variant.patches.keys[5:12, 5:12] *= -1
    knowing, ignorant = (Position.fit(Examples(some, fixtured=True)) for some in (parts[:-1], parts[:-2]))
    assert heat_of(knowing, parts[-1]).max() < Position.least < heat_of(ignorant, parts[-1]).max()
