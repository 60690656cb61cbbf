import json
import subprocess
import sys
import tracemalloc
import zipfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import plate
from hypothesis import given, settings
from hypothesis import strategies as st

import flawscope
from flawscope import Inspector, Recipe, RecipeError
from flawscope.calibration import fit
from flawscope.io.images import encode_png, read_pages
from flawscope.models.presets import PRESETS
from flawscope.recipes.recipe import Lesson, Reference, Settings

SETTINGS = Settings(name="plate", preset="fast", false_reject_rate=0.05)
PNG = encode_png(plate(0)[:16, :16])
SMALL = Recipe(SETTINGS, (Reference("a.png", PNG),), lessons=(Lesson("b.png", PNG, True, PNG),))


@given(st.text(min_size=1, max_size=50), st.sampled_from([np.uint8, np.uint16]), st.sampled_from([(), (3,)]))
def test_a_saved_recipe_comes_back_whole(tmp_path_factory, name, dtype, channels):
    pixels = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, (20, 17, *channels), dtype)
    recipe = Recipe(SETTINGS.model_copy(update={"name": name}), (Reference(name, encode_png(pixels)),), (name,))
    lessons = (Lesson(name, PNG, False), Lesson(name, PNG, True, PNG), Lesson(name, PNG, True))
    recipe = replace(recipe, lessons=lessons[: len(name) % 4])
    path = tmp_path_factory.getbasetemp() / "round.recipe"
    path.unlink(missing_ok=True)
    recipe.save(path)
    loaded = Recipe.load(path)
    assert (loaded, loaded.revision) == (recipe, recipe.revision)
    np.testing.assert_array_equal(read_pages(loaded.references[0].png, name)[0], pixels, strict=True)


def test_no_single_damaged_byte_changes_a_recipe_unnoticed(tmp_path):
    path = tmp_path / "a.recipe"
    SMALL.save(path)
    whole = path.read_bytes()
    for place in range(len(whole)):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        try:
            assert Recipe.load(path) == SMALL
        except RecipeError as error:
            assert "a.recipe" in str(error)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=8), inner, max_size=3),
)


@given(st.data())
@settings(max_examples=300)
def test_a_fuzzed_recipe_opens_or_gives_a_recipe_error(tmp_path_factory, data):
    SMALL.save(path := tmp_path_factory.mktemp("fuzzed") / "a.recipe")
    if data.draw(st.booleans()):
        whole = path.read_bytes()
        start = data.draw(st.integers(0, len(whole)))
        path.write_bytes(whole[:start] + data.draw(st.binary()) + whole[start + data.draw(st.integers(0, 40)) :])
    else:
        with zipfile.ZipFile(path) as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
        manifest = json.loads(members["manifest.json"])
        part = data.draw(
            st.sampled_from([manifest, manifest["settings"], *manifest["references"], *manifest["lessons"]])
        )
        part[data.draw(st.sampled_from(sorted(part)))] = data.draw(JSON)
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in (members | {"manifest.json": json.dumps(manifest)}).items():
                archive.writestr(name, content)
    with suppress(RecipeError):
        assert all(each.png == PNG for each in Recipe.load(path).good_images)


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2])
def test_a_bomb_that_lies_about_its_size_is_not_unpacked(tmp_path, method):
    with zipfile.ZipFile(tmp_path / "a.recipe", "w", method) as archive:
        archive.writestr("manifest.json", bytes(2**26))
        archive.filelist[0].file_size = 100
    tracemalloc.start()
    with pytest.raises(RecipeError):
        Recipe.load(tmp_path / "a.recipe")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**22


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.recipe", "w") as archive:
        archive.writestr("manifest.json", json.dumps({"format": 99}))
    with pytest.raises(RecipeError, match=r"format 99.*Upgrade"):
        Recipe.load(tmp_path / "a.recipe")


def test_a_zip_bomb_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.recipe", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("manifest.json", bytes(40 * 2**20))
    with pytest.raises(RecipeError, match="unpacks"):
        Recipe.load(tmp_path / "a.recipe")


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    SMALL.save(tmp_path / "a.recipe")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(RecipeError, match="No space"):
        SMALL.without_lesson().save(tmp_path / "a.recipe")
    assert [Recipe.load(path) for path in tmp_path.iterdir() if path.suffix != ".lock"] == [SMALL]


def test_a_process_killed_while_it_saves_leaves_the_old_file(tmp_path):
    program = """
import os, sys, zipfile, flawscope
zipfile.ZipFile._write_end_record = lambda _: os.kill(os.getpid(), 9)
flawscope.Recipe.load(sys.argv[1]).without_lesson().save(sys.argv[1])
"""
    SMALL.save(tmp_path / "a.recipe")
    assert subprocess.run([sys.executable, "-c", program, tmp_path / "a.recipe"]).returncode == -9
    assert Recipe.load(tmp_path / "a.recipe") == SMALL and list(tmp_path.glob(".*.partial"))


def test_a_stored_recipe_of_format_2_opens_whole():
    recipe = Recipe.load(Path(__file__).parents[1] / "stored" / "format-2.recipe")
    settings = recipe.settings
    assert (settings.min_defect_size, settings.zoom, settings.expert, len(recipe.references)) == (
        8,
        "bicubic",
        "memory",
        4,
    )
    inspector = Inspector(recipe)
    assert inspector.inspect(plate(50, spot=True)[::2, ::2]).verdict == "pass"  # The stain lies under the ignore mask.
    assert inspector.inspect(cv2.circle(plate(50), (150, 230), 14, 80, -1)[::2, ::2]).verdict != "pass"


def test_a_stored_recipe_of_format_3_opens_whole_with_its_revisions():
    path = Path(__file__).parents[1] / "stored" / "format-3.recipe"
    recipe, trail = Recipe.load(path), flawscope.revisions(path)
    assert [(each.who, each.why) for each in trail] == [("Ann", "enrolled"), ("Bob", "trial"), ("Ann", "zones")]
    assert [Recipe.load(path, each.revision).revision for each in trail] == [each.revision for each in trail]
    assert [(each.kind, each.sample, each.mask is not None) for each in recipe.lessons] == [("stain", True, True)]
    assert (str(recipe.settings.tray), recipe.settings.threshold, len(recipe.references)) == ("2x1", 0.9, 5)
    result = Inspector(recipe).inspect(np.hstack([plate(50), plate(51, spot=True)])[::2, ::2])
    assert [each.name for each in result.zones if each.verdict != "pass"] == ["A2", "A2/face"]


def test_a_recipe_of_the_preset_accurate_is_fast_unless_it_has_its_own_head():
    stored = replace(SMALL, settings=SMALL.settings.model_copy(update={"preset": "accurate"}))
    assert fit.preset_of(stored) == fit.preset_of(SMALL)
    head = Path(PRESETS["fast"].head.source).read_bytes()
    assert "dinov2-base" in fit.preset_of(replace(stored, head=head)).encoder.source


def test_stored_lessons_open_whole():
    recipe = Recipe.load(Path(__file__).parents[1] / "stored" / "format-2-taught.recipe")
    told = [(each.name, each.defective, each.mask is not None) for each in recipe.lessons]
    assert told == [("Lesson 1", False, False), ("Lesson 2", True, True)]
    np.testing.assert_array_equal(read_pages(recipe.lessons[1].png, "")[0], plate(51, spot=True)[::2, ::2])


def test_a_stored_recipe_of_format_1_opens_and_inspects():
    recipe = Recipe.load(Path(__file__).parents[1] / "stored" / "format-1.recipe")
    assert (recipe.name, recipe.settings.mm_per_px, len(recipe.references)) == ("drawn plate", 0.2, 4)
    inspector = Inspector(recipe)
    assert inspector.inspect(plate(50)[::2, ::2]).verdict == "pass"
    assert inspector.inspect(plate(50, spot=True)[::2, ::2]).verdict != "pass"
