import shutil

import cv2
import numpy as np
import pytest
from helpers import plate, run, write

import flawscope


def stamped(serial):
    """A good part with a maker's mark that the enrolled ones lack."""
    return cv2.putText(plate(serial), "K7", (250, 200), cv2.FONT_HERSHEY_SIMPLEX, 1.2, 70, 3)


def polished(serial, at_xy=(240, 180)):
    """A small place that has lost its grain, and its mask."""
    image, mask = plate(serial), cv2.circle(np.zeros((360, 480), np.uint8), at_xy, 4, 1, cv2.FILLED) > 0
    image[mask] = 175
    return image, mask


@pytest.fixture(scope="module")
def taught(recipe):
    image, mask = polished(61)
    return flawscope.teach(recipe, good=stamped(60), defective=image, masks=mask)


def test_both_mistakes_are_mended_and_the_other_images_stay_right(taught, recipe):
    new = [(each.role, each.was_right, each.is_right) for each in taught.changes if each.new]
    assert new == [("good", False, True), ("defective", False, True)] and not taught.conflicts
    assert [each.is_right for each in taught.changes if not each.new] == [True] * len(recipe.references)


def test_lessons_hold_for_other_photographs_and_hide_no_defect(taught, inspector):
    noisy = polished(61)[0] + np.random.default_rng(0).normal(0, 1.5, (360, 480))
    again = np.roll(cv2.convertScaleAbs(noisy, alpha=1.03), (2, 3), (0, 1))
    after = flawscope.Inspector(taught.recipe)
    passed = [[each.inspect(x).verdict == "pass" for x in (stamped(70), again)] for each in (inspector, after)]
    assert passed == [[False, True], [True, False]]
    assert [after.inspect(plate(50 + i, spot=i == 4)).verdict == "pass" for i in range(5)] == [True] * 4 + [False]


def test_each_lesson_is_a_revision_and_can_be_taken_back(taught, recipe, tmp_path):
    taught.recipe.save(path := tmp_path / "plate.recipe")
    assert "2  Lesson 2: defective, with a mask" in run("teach", path).stderr
    assert "would be lost" in run("enroll", "--out", path).stderr
    revisions = [taught.recipe.revision]
    for _ in range(2):
        assert run("teach", path, "--undo").returncode == 0
        revisions.append(flawscope.Recipe.load(path).revision)
    assert len(set(revisions)) == 3 and flawscope.Recipe.load(path) == recipe
    assert run("teach", path, "--undo").returncode == 2


def test_the_command_needs_no_mask_and_says_when_two_lessons_conflict(recipe_file, tmp_path):
    path = shutil.copy(recipe_file, tmp_path)
    same = [write(tmp_path / name, stamped(60)) for name in ("fine.png", "flawed.png")]
    faint = write(tmp_path / "faint.png", cv2.circle(plate(62), (240, 180), 4, 130, cv2.FILLED))
    done = run("teach", path, "--good", same[0], "--defective", same[1], "--defective", faint)
    assert done.returncode == 1 and "flawed.png is defective, but passes: it conflicts with fine.png" in done.stderr
    inspector = flawscope.Inspector(path)
    assert inspector.inspect(faint).defects[0].centre == pytest.approx((240, 180), abs=15)
    assert inspector.inspect(plate(50)).verdict == "pass"


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({}, "nothing to teach"),
        ({"good": plate(0)[:200]}, "enrolled on 480×360"),
        ({"defective": [plate(0)] * 2, "masks": [plate(0)]}, "1 masks for 2"),
        ({"defective": plate(0), "masks": np.eye(99, dtype=bool)}, "Paint the mask over"),
    ],
)
def test_a_bad_lesson_is_an_error(recipe, given, cause):
    with pytest.raises(flawscope.FlawscopeError, match=cause):
        flawscope.teach(recipe, **given)
