import csv
import shutil

import numpy as np
import pytest
from helpers import SPOT_RADIUS, SPOT_XY, plate, run, write
from PIL import Image
from playwright.sync_api import sync_playwright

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
    overlay = np.asarray(Image.open(report / table["b/1.png"]["overlay"])).astype(int)
    red_yx = np.argwhere(overlay[..., 0] - overlay[..., 2] > 80)
    assert red_yx.max(axis=0) == pytest.approx(np.add(SPOT_XY[::-1], SPOT_RADIUS), abs=10)


def test_the_page_stands_alone_in_a_browser_with_the_worst_parts_first(report, tmp_path):
    alone = shutil.copy(report / "report.html", tmp_path / "alone.html")
    installed = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=installed).new_page()
        asked, complaints = [], []
        page.on("request", lambda request: asked.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(alone.as_uri())
        assert page.locator("article .verdict").all_text_contents() == ["error", "reject", "pass", "pass"]
        assert HOSTILE in page.locator("article h2").all_text_contents()
        assert page.title() == "plate: Flawscope report"
        assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [480] * 6
        assert "mm²" in page.locator("article.reject table").inner_text()
        page.get_by_label("pass").uncheck()
        page.get_by_label("heat maps").check()
        assert page.locator("article:visible").count() == 2
        assert (page.locator("img.heat:visible").count(), page.locator("img.outline:visible").count()) == (1, 0)
        assert ([url for url in asked if not url.startswith("data:")], complaints) == ([alone.as_uri()], [])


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
