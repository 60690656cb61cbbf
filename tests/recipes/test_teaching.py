import shutil

import cv2
import numpy as np
import pytest
from helpers import dimpled, passing, plate, run, write

import flawscope


def stamped(serial):
    """A good part with a maker's mark that the enrolled ones lack."""
    return cv2.putText(plate(serial), "K7", (250, 200), cv2.FONT_HERSHEY_SIMPLEX, 1.2, 70, 3)


@pytest.fixture(scope="module")
def taught(recipe):
    image, mask = dimpled(61)
    return flawscope.teach(recipe, good=stamped(60), defective=image, masks=mask, kind="dimple")


def test_both_mistakes_are_mended(taught):
    new = [(each.role, each.was_right, each.is_right) for each in taught.changes if each.new]
    assert new == [("good", False, True), ("defective", False, True)] and not taught.conflicts


def test_lessons_hold_for_other_photographs_and_hide_no_defect(taught, inspector):
    noisy = dimpled(61)[0] + np.random.default_rng(0).normal(0, 1.5, (360, 480))
    again = np.roll(cv2.convertScaleAbs(noisy, alpha=1.03), (2, 3), (0, 1))
    after = flawscope.Inspector(taught.recipe)
    assert [passing(each, (stamped(70), again)) for each in (inspector, after)] == [[False, True], [True, False]]
    found = after.inspect(again)
    assert (found.reasons, found.defects[0].check, found.defects[0].kind) == (("taught",), "taught", "dimple")
    # The dimple is hardly deeper than the grain, so the odd good part looks like it.
    assert sum(passing(after, map(plate, range(50, 60)))) >= 7 and after.inspect(plate(54, spot=True)).verdict != "pass"


def test_a_part_of_the_wrong_colour_teaches_no_place(recipe):
    red = (plate(60)[..., None] * np.array([1, 0.8, 0.8])).astype(np.uint8)
    taught = flawscope.teach(recipe, defective=red)
    assert not taught.conflicts and not taught.examiner.left_out[taught.recipe.lessons[0].sha256].learned_xy
    assert [(each.before.score, each.after.own) for each in taught.left_out()] == [
        (each.after.score, True) for each in taught.left_out()
    ]


def test_a_good_lesson_moves_no_threshold(taught, inspector):
    before, after = (each.calibration.metadata for each in (inspector, flawscope.Inspector(taught.recipe)))
    assert before.thresholds.levels.items() < after.thresholds.levels.items()
    assert before.conclusions.exposure == after.conclusions.exposure


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (np.random.default_rng(0).normal(35, 1.5, (360, 480)).astype(np.uint8), "nearly black"),
        (np.full((360, 480), 128, np.uint8), "blank"),
        (cv2.rectangle(plate(60), (200, 0), (480, 360), 35, cv2.FILLED), "no part, only some of one"),
    ],
    ids=["empty", "flat", "half"],
)
def test_a_lesson_that_would_do_harm_is_refused(recipe, image, cause):
    taught = flawscope.teach(recipe, good=image)
    assert taught.recipe == recipe and cause in taught.conflicts[0]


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


@pytest.mark.heavy
def test_the_command_needs_no_mask_and_saves_no_lesson_that_conflicts(recipe_file, tmp_path):
    path = shutil.copy(recipe_file, tmp_path)
    same = [write(tmp_path / name, stamped(60)) for name in ("fine.png", "flawed.png")]
    faint = write(tmp_path / "faint.png", dimpled(62)[0])
    done = run("teach", path, "--good", same[0], "--defective", same[1], "--defective", faint)
    assert done.returncode == 1 and "fine.png is refused: it conflicts with flawed.png" in done.stderr
    assert [each.name for each in flawscope.Recipe.load(path).lessons] == ["flawed.png", "faint.png"]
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
