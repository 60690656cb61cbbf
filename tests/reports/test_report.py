import csv
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
from helpers import SPOT_RADIUS, SPOT_XY, browsing, plate, run, write
from PIL import Image

from flawscope.reports import overlay
from flawscope.stages import regions

HOSTILE = "=1+1 <img src=x onerror=\"document.title='run'\"> {{7*7}}.png"


@pytest.fixture(scope="module")
def report(recipe_file, tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")
    write(folder / "a/1.png", plate(50))
    write(folder / "b/1.png", plate(50, spot=True))
    write(folder / HOSTILE, plate(52))
    (folder / "empty.png").touch()
    assert run("inspect", recipe_file, ".", "--out", "report", cwd=folder).returncode == 2
    return folder / "report"


def rows(report):
    with (report / "results.csv").open(encoding="utf-8-sig", newline="") as file:
        return {row["image"]: row for row in csv.DictReader(file)}


def test_each_image_has_a_row_and_its_own_overlay_and_mask(report):
    table = rows(report)
    verdicts = {f"'{HOSTILE}": "pass", "a/1.png": "pass", "b/1.png": "reject", "empty.png": "error"}
    assert {name: row["verdict"] for name, row in table.items()} == verdicts
    good, bad = (np.asarray(Image.open(report / table[name]["mask"])) for name in ("a/1.png", "b/1.png"))
    assert good.shape == (360, 480) and not good.any() and bad[SPOT_XY[::-1]] == 255
    assert np.count_nonzero(bad) == int(table["b/1.png"]["area_px"])
    drawn = np.asarray(Image.open(report / table["b/1.png"]["overlay"])).astype(int)
    red_yx = np.argwhere(drawn[..., 0] - drawn[..., 2] > 80)
    assert red_yx.max(axis=0) == pytest.approx(np.add(SPOT_XY[::-1], SPOT_RADIUS), abs=10)


def test_the_page_stands_alone_in_a_browser_with_the_worst_parts_first(report, tmp_path):
    alone = shutil.copy(report / "report.html", tmp_path / "alone.html")
    with browsing(alone) as page:
        assert page.locator("article .verdict").all_text_contents() == ["error", "reject", "pass", "pass"]
        assert HOSTILE in page.locator("article h2").all_text_contents()
        assert page.title() == "plate: Flawscope report"
        assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [480] * 7
        assert "mm²" in page.locator("article.reject table").inner_text()
        page.get_by_label("pass").uncheck()
        page.get_by_label("heat maps").check()
        assert page.locator("article:visible").count() == 2
        assert (page.locator("img.heat:visible").count(), page.locator("img.outline:visible").count()) == (1, 0)


def test_labelled_parts_can_be_filtered_by_mistake_and_a_bad_one_has_a_good_one_beside_it(recipe_file, tmp_path):
    for name, image in {"good/1": plate(50), "good/2": plate(3, spot=True), "bad/dent/3": plate(51)}.items():
        write(tmp_path / f"trial/{name}.png", image)
    run("inspect", recipe_file, "trial", "--out", "report", cwd=tmp_path)
    with browsing(tmp_path / "report/report.html") as page:
        for label, shown in (("1 escapes", "trial/bad/dent/3.png"), ("1 false rejects", "trial/good/2.png")):
            page.get_by_label(label).check()
            assert page.locator("article:visible h2").all_text_contents() == [shown]
        assert page.locator("figcaption").all_text_contents() == ["Nearest good part: 3.png"]
        assert "surface" in page.locator("article.reject .reasons").first.inner_text()


def test_a_slanted_defects_number_touches_its_outline(inspector):
    mask = cv2.line(np.zeros((360, 480), np.uint8), (100, 300), (400, 80), 1, 3) > 0
    result = replace(
        inspector.inspect(plate(50, spot=True)), mask=mask, defects=regions.measure(mask, 1.0 * mask, None)
    )
    red = overlay.draw(np.zeros((360, 480), np.uint8), result, 999)[..., 0] > 0
    assert cv2.connectedComponents(red.astype(np.uint8))[0] == 2  # the ground, and one piece


def test_a_second_run_skips_and_replaces_the_first_report_and_keeps_other_files(report, recipe_file, tmp_path):
    folder = shutil.copytree(report.parent, tmp_path / "parts")
    shutil.rmtree(folder / "b")
    mine = write(folder / "report/masks/mine.png", plate(0))
    run("inspect", recipe_file, ".", "--out", "report", cwd=folder)
    assert len(rows(folder / "report")) == 3
    assert len(list(folder.glob("report/overlays/*"))) == 2 and mine.exists()


def test_files_that_no_report_wrote_are_not_overwritten(recipe_file, tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    done = run("inspect", recipe_file, write(tmp_path / "a.png", plate(50)), "--out", tmp_path)
    assert (done.returncode, (tmp_path / "results.csv").read_text()) == (2, "mine")
