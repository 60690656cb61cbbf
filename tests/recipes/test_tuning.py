"""The loop of a quality engineer, through the commands: qualify, tune, qualify, set, go back."""

import json
import shutil

import numpy as np
import pytest
from helpers import browsing, dimpled, json_lines, passing, plate, run, write

import flawscope
from flawscope.calibration import thresholds


def place(serial):
    return 200 + 37 * serial % 180, 90 + 53 * serial % 130


def trial(folder, first, depth):
    for serial in range(first, first + 6):
        write(folder / f"good/{serial}.png", plate(serial))
        write(folder / f"bad/<b>dimple/{serial}.png", dimpled(serial + 10, place(serial), depth)[0])
    return folder


@pytest.fixture(scope="module")
def tuned(recipe_file, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tuning")
    path = shutil.copy(recipe_file, folder)
    trial(folder / "other", 200, 9)
    write(trial(folder / "trial", 100, 12) / "good/black.png", plate(0) // 30)
    done = run("tune", path, "trial", "--check", "other", "--why", "trial 7", "--who", "Ann", cwd=folder)
    assert done.returncode == 1 and "black.png is refused" in done.stderr, done.stderr
    return folder, done


def test_tuning_catches_the_labelled_kind_by_name_and_others_as_before(tuned, inspector):
    after, dimples = (
        flawscope.Inspector(tuned[0] / "plate.recipe"),
        [dimpled(i, place(i), 10)[0] for i in range(300, 310)],
    )
    was, now = (np.array([each.inspect(image).score for image in dimples]) for each in (inspector, after))
    assert np.median(now / was) > 1.7 and sum(now < 0.8) < sum(was < 0.8)
    assert sum(passing(after, map(plate, range(50, 60)))) >= 9
    kinds = [found.defects[0].kind for found in map(after.inspect, dimples) if found.defects]
    assert kinds.count("<b>dimple") >= 7
    stain = after.inspect(plate(50, spot=True))
    assert stain.verdict == "reject" and stain.score > 0.9 * inspector.inspect(plate(50, spot=True)).score


def test_the_reported_effect_is_what_other_parts_get(tuned, inspector):
    folder, done = tuned
    both = (inspector, flawscope.Inspector(folder / "plate.recipe"))
    rejects, escapes = (
        [sum(passing(x, sorted(folder.glob(kind)))) for x in both] for kind in ("other/good/*", "other/bad/*/*")
    )
    told = f"false rejects {6 - rejects[0]} -> {6 - rejects[1]} of 6, escapes {escapes[0]} -> {escapes[1]} of 6"
    assert f"The folder to check on: {told}" in done.stderr and "0.8 (now)" in done.stdout


def test_the_recipes_own_images_are_scored_as_new_ones_are(tuned):
    """In the memory bank, a part scores far lower than any new one."""
    recipe = flawscope.Recipe.load(tuned[0] / "plate.recipe")
    compared = flawscope.compare(recipe, recipe, check=tuned[0] / "other")
    left_out, new = (
        np.median([x.after.score for x in compared.left_out(apart=y) if x.role != "defective"]) for y in (False, True)
    )
    learned = np.median([compared.examiner.as_it_is(each).score for each in recipe.references])
    assert left_out == pytest.approx(new, rel=0.2) and learned < 0.8 * new


def test_the_page_shows_the_trade_off_and_where_each_lesson_learned(tuned):
    with browsing(tuned[0] / "plate.change.html") as page:
        assert page.locator("#lessons img").count() == 6 and page.locator("#trade-off tr.chosen").count() == 1
        assert page.locator("#lessons .reasons").first.text_content() == "<b>dimple"
    recipe = flawscope.Recipe.load(tuned[0] / "plate.recipe")
    learned = flawscope.compare(recipe, recipe).examiner.left_out
    gaps = [np.multiply(learned[x.sha256].learned_xy[0], (480, 360)) - place(int(x.name[:3])) for x in recipe.lessons]
    assert np.median(np.linalg.norm(gaps, axis=1)) < 14


@pytest.mark.heavy
def test_qualify_counts_bounds_and_pictures_the_mistakes_and_changes_nothing(tuned, recipe_file, inspector, tmp_path):
    folder, before = shutil.copytree(tuned[0] / "other", tmp_path / "parts"), recipe_file.read_bytes()
    shutil.copy(folder / "good/200.png", folder / "good/again.png")
    (folder / "bad/broken.png").write_text("no image")
    done = run("qualify", recipe_file, folder, "--out", tmp_path)
    escapes = sum(passing(inspector, folder.glob("bad/*/*")))
    assert done.returncode == 1 and f"Escapes: {escapes} of 6" in done.stderr and recipe_file.read_bytes() == before
    with browsing(tmp_path / "qualification.html") as page:
        assert page.locator(".outcome").inner_text() == "Misses its limits"
        assert page.locator("#mistakes article.reject img").count() == escapes
        assert ["broken.png" in x or "same image" in x for x in page.locator("li").all_text_contents()] == [True] * 2
        assert "unacceptable" in page.locator("#figures").inner_text()
        page.emulate_media(media="print")
        page.set_viewport_size({"width": 688, "height": 1016})  # A4, less its margins
        sign = page.locator(".sign").bounding_box()
        assert sign["y"] + sign["height"] < 1016


@pytest.mark.heavy
def test_qualify_leaves_out_what_was_tuned_on_and_takes_other_limits(tuned):
    folder = tuned[0]
    study = flawscope.qualify(folder / "plate.recipe", folder / "trial", max_escapes=0.5, max_false_rejects=0.5)
    assert [judged.own for _, judged in study.parts].count(True) == 12 and study.met
    assert [judged.verdict for sample, judged in study.mistakes if sample.image.name == "black.png"] == ["error"]
    drawn = study.drawn  # on enrolled images that a second model lacks
    assert drawn.caught(drawn.sizes[0], 0.15) < drawn.caught(drawn.sizes[-1], 0.6) == len(drawn.places)
    assert drawn.everywhere(0.6) <= 28


def test_set_moves_the_threshold_keeps_the_rest_and_can_be_restored(tuned, tmp_path):
    path = shutil.copy(tuned[0] / "plate.recipe", tmp_path)
    old, stain = flawscope.Recipe.load(path), plate(50, spot=True)
    score = flawscope.Inspector(old).inspect(stain).score
    done = run("set", path, "--threshold", threshold := round(0.9 * score, 2), "--reset", "mm-per-px")
    assert done.returncode == 0 and "mm_per_px: 0.1 -> not set" in done.stderr, done.stderr
    new = flawscope.Recipe.load(path)
    assert (new.references, new.lessons) == (old.references, old.lessons)
    result = flawscope.Inspector(new).inspect(stain)
    assert (result.verdict, result.score, result.review_threshold) == ("review", score, threshold)
    assert f"threshold: {threshold}" in run("set", path).stderr
    assert f"threshold: not set -> {threshold}" in run("revisions", path, "--compare", old.revision[:6]).stderr
    assert run("revisions", path, "--restore", old.revision).returncode == 0 and flawscope.Recipe.load(path) == old
    trail = json_lines(run("revisions", path, "--json"))
    assert [each["revision"] for each in trail[1:]] == [old.revision, new.revision, old.revision]
    assert (trail[1]["who"], trail[1]["why"]) == ("Ann", "trial 7") and "threshold" in json.dumps(trail[2])
    assert (tmp_path / "plate.recipe").stat().st_size < (tuned[0] / "plate.recipe").stat().st_size + 20_000


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({}, "nothing to change"),
        ({"treshold": 1}, "no setting 'treshold'"),
        ({"threshold": float("nan")}, "finite"),
        ({"threshold": 1, "false_reject_rate": 0.01}, "Give one"),
        ({"escape_rate": 0.02}, "needs labelled defective parts"),
        ({"preset": "quick"}, "no preset"),
    ],
)
def test_a_bad_setting_is_an_error(recipe, given, cause):
    with pytest.raises(flawscope.RecipeError, match=cause):
        flawscope.change(recipe, **given)


def test_the_threshold_for_an_escape_rate_keeps_to_it_and_never_rises():
    scores = np.random.default_rng(0).lognormal(-0.3, 0.3, (4000, 40))
    escaped = [row[0] < thresholds.for_escapes(row[1:].tolist(), 0.05) for row in scores]
    assert np.mean(escaped) == pytest.approx(0.05, abs=0.01)
    assert thresholds.for_escapes([3.0] * 99, 0.05) == 0.8
