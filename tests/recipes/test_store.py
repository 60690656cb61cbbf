"""Guards and revisions. No recipe here is calibrated."""

import shutil
import threading
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import plate

from flawscope import Recipe, RecipeError
from flawscope.io.images import encode_png
from flawscope.recipes import store
from flawscope.recipes.recipe import Lesson, Reference, Settings

STORED = Path(__file__).parents[1] / "stored"
PLAIN = Recipe(Settings(name="plate", preset="fast", false_reject_rate=0.05), (Reference("a", encode_png(plate(0))),))


def taught(recipe, serial):
    return recipe.changed(
        "taught", lessons=(*recipe.lessons, Lesson(str(serial), encode_png(plate(serial)[:16]), True))
    )


@pytest.mark.parametrize("late", [PLAIN, taught(PLAIN, 2)], ids=["enrolled", "taught"])
def test_a_lesson_that_was_saved_meanwhile_is_not_erased(tmp_path, late):
    store.require_replaceable(path := tmp_path / "a.recipe", None)
    taught(PLAIN, 1).save(path)
    with pytest.raises(RecipeError, match="holds 1 lesson, which would be lost"):
        late.save(path)
    assert Recipe.load(path) == taught(PLAIN, 1)
    late.save(path, force=True)
    assert Recipe.load(path, taught(PLAIN, 1).revision) == taught(PLAIN, 1) != Recipe.load(path)


def test_writers_take_turns(tmp_path):
    def teach(serial):
        with store.changing(path) as recipe:
            taught(recipe, serial).save(path)

    PLAIN.save(path := tmp_path / "a.recipe")
    threads = [threading.Thread(target=teach, args=[serial]) for serial in range(8)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert sorted(each.name for each in Recipe.load(path).lessons) == list("01234567")


def test_python_too_keeps_another_file_and_good_images(tmp_path):
    (image := tmp_path / "a.png").write_bytes(PLAIN.references[0].png)
    PLAIN.save(path := tmp_path / "a.recipe")
    for recipe, place, cause in (
        (PLAIN, image, "not a recipe"),
        (replace(PLAIN, references=()), path, "1 good image,"),
    ):
        with pytest.raises(RecipeError, match=cause):
            recipe.save(place)


def test_every_revision_stays_with_who_when_and_why_and_shares_its_images(tmp_path):
    PLAIN.save(path := tmp_path / "a.recipe", who="Ann", why="first")
    size, recipes = path.stat().st_size, [PLAIN]
    for serial in range(3):
        recipes.append(taught(recipes[-1], serial))
        recipes[-1].save(path, who="Bob")
    assert store.restore(path, recipes[1].revision[:8], who="Cy") == recipes[1] == Recipe.load(path)
    trail = store.revisions(path)
    assert [each.who for each in trail] == ["Ann", "Bob", "Bob", "Bob", "Cy"] and trail[0].time <= trail[-1].time
    assert [each.why for each in trail[:2]] == ["first", "taught"]
    assert [Recipe.load(path, each.revision) for each in trail[:4]] == recipes and path.stat().st_size < 1.4 * size
    with pytest.raises(RecipeError, match=f"It holds: {PLAIN.revision}"):
        Recipe.load(path, "xyz")


@pytest.mark.parametrize("name", ["format-1", "format-2", "format-2-taught"])
def test_a_file_of_an_earlier_format_stays_whole_as_the_first_revision(tmp_path, name):
    old, path = Recipe.load(STORED / f"{name}.recipe"), shutil.copy(STORED / f"{name}.recipe", tmp_path)
    old.changed("emptied", references=old.references[:1], lessons=(), ignored=None).save(path)
    assert [each.time is None for each in store.revisions(path)] == [True, False]
    assert Recipe.load(path, old.revision) == old
