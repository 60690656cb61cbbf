"""Enrolling from unsorted production images."""

import shutil

import cv2
import numpy as np
import pytest
from helpers import passing, plate, run, write

import flawscope

DEFECTIVE = {"07.png", "13.png", "22.png"}


def small(serial, **look):
    return cv2.resize(plate(serial, **look), (240, 180), interpolation=cv2.INTER_AREA)


@pytest.fixture(scope="module")
def enrolled(tmp_path_factory):
    """Three of thirty parts have the very same stain, so each would vouch for the others."""
    folder = tmp_path_factory.mktemp("shift")
    for serial in range(30):
        write(folder / "images" / (name := f"{serial:02d}.png"), small(serial, spot=name in DEFECTIVE))
    done = run("enroll", "images", "--name", "plate", cwd=folder)
    assert done.returncode == 0, done.stderr
    return folder / "plate.recipe", done.stderr


def test_defective_parts_are_set_aside_worst_first_and_teach_nothing(enrolled):
    recipe = flawscope.Recipe.load(enrolled[0])
    scores = [each.score for each in recipe.suspects]
    assert {each.name for each in recipe.suspects} == DEFECTIVE and scores == sorted(scores, reverse=True)
    assert all(f"{name} looks unlike" in enrolled[1] for name in DEFECTIVE) and "from 27 good images" in enrolled[1]
    inspector = flawscope.Inspector(recipe)
    assert inspector.inspect(small(50, spot=True)).verdict == "reject"
    assert sum(passing(inspector, map(small, range(50, 60)))) >= 8
    assert len(np.unique(inspector.calibration.fitted.memory.descriptors, axis=0)) <= 8192


def test_their_pictures_are_on_a_page(enrolled):
    page = enrolled[0].with_suffix(".suspects.html")
    assert str(page) in enrolled[1] and page.read_text().count("data:image/jpeg") == 3


@pytest.mark.heavy
def test_the_user_can_overrule_each_way(enrolled, tmp_path):
    path = shutil.copy(enrolled[0], tmp_path)
    done = run("suspects", path, "--good", 1, "--good", 2, "--good", 3, "--defective", "00.png")
    assert done.returncode == 0 and "no suspects" in done.stderr
    recipe = flawscope.Recipe.load(path)
    assert len(recipe.references) == 30 and "00.png" not in [each.name for each in recipe.good_images]
    assert passing(flawscope.Inspector(recipe), [small(50, spot=True), small(50, hole=False)]) == [True, False]
    assert "names no single image" in run("suspects", path, "--good", 1).stderr


@pytest.mark.heavy
def test_among_a_few_images_a_plain_defect_is_found_too():
    with pytest.warns(flawscope.EnrolmentWarning, match="Image 7 looks unlike"):
        recipe = flawscope.enroll([*map(plate, range(6)), plate(6, spot=True)], "plate")
    assert flawscope.Inspector(recipe).inspect(plate(50, spot=True)).verdict == "reject"
