"""One product's life, from an empty folder, in a real browser against the real server. The tests run in order."""

import csv
import io
import re
import signal
import time
from contextlib import suppress

import numpy as np
import psutil
import pytest
from consoles import PASSWORD, Served, chromium, finished, join, look, new_page, press
from helpers import eventually, free_ports, stud, write
from playwright.sync_api import expect
from stations import settings_file, station

import flawscope
from flawscope.io.images import read_pages
from flawscope_client import Client

MARKUP = '<img src=x onerror="alert(1)">'


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    served = Served(tmp_path_factory.mktemp("console")).start()
    yield served
    assert served.stop() == 0


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture(scope="module")
def ann(browser, server):
    page = new_page(browser, server.url)
    page.goto("/live")
    look(page, "sign-in")
    page.goto(server.link)
    look(page, "welcome")
    join(page, server.link, "Ann")
    return page


def invited(browser, server, ann, name, role):
    ann.goto("/people")
    ann.get_by_label("A new person's name").fill(name)
    ann.locator("form:has([value=invite].primary) select").select_option(role)
    press(ann, "Invite")
    join(page := new_page(browser, server.url), ann.inner_text("#link"))
    return page


@pytest.fixture(scope="module")
def bob(browser, server, ann):
    return invited(browser, server, ann, "Bob", "operator")


@pytest.fixture
def client(server):
    with Client(server.address, 120) as connected:
        eventually(connected.is_ready, 300)
        yield connected


def files(folder, serials, **options):
    return [write(folder / f"{'bad' if options else 'part'} {n}.png", stud(n, **options)) for n in serials]


def add(page, label, paths):
    with page.expect_navigation():
        page.locator(".drop", has_text=label).first.locator("input").set_input_files(paths)


def live_recipe(server):
    return flawscope.Recipe.load(server.recipes / "stud.recipe")


def console_process(server):
    return next(x for x in psutil.Process(server.process.pid).children() if "flawscope.console" in x.cmdline())


def test_each_screen_is_fit_to_be_seen_while_it_is_empty(ann):
    for screen in ("setup", "live", "review", "improve", "history", "audit"):
        ann.goto(f"/{screen}")
        if screen == "live":
            expect(ann.locator("#alarms")).to_contain_text("The server is not inspecting")
        look(ann, f"{screen}-empty")


def test_set_up_goes_from_unsorted_images_to_a_live_recipe_through_a_cancel_and_a_restart(ann, server, tmp_path):
    ann.goto("/")
    ann.get_by_label("Name").fill("stud")
    press(ann, "Begin")
    look(ann, "product-empty")
    (tmp_path / "notes.png").write_text("no image")
    add(
        ann,
        "unsorted",
        [*files(tmp_path, [*range(5), *range(10, 14)]), *files(tmp_path, [5], bad=True), tmp_path / "notes.png"],
    )
    expect(ann.locator(".notice.wrong")).to_contain_text("notes.png is not a readable image")
    expect(ann.get_by_text("10 images to enrol")).to_be_visible()
    press(ann, "Enrol")
    press(ann, "Cancel")
    expect(ann.get_by_text("Enrolling was cancelled")).to_be_visible()
    eventually(lambda: not console_process(server).children())

    press(ann, "Enrol")
    (worker,) = eventually(console_process(server).children)
    while worker.suspend() or not ann.request.get(ann.get_attribute(".job", "data-job")).json()["total"]:
        worker.resume()  # It is held in the middle of a step, however fast the machine.
        time.sleep(0.02)
    expect(ann.locator(".job [role=status]")).to_contain_text(re.compile(r"\d+ of \d+"))
    look(ann, "product-enrolling")
    server.process.kill()
    server.process.wait()
    expect(ann.locator(".job")).to_contain_text("does not answer")
    with suppress(psutil.NoSuchProcess):
        worker.resume()
    assert "token" not in server.start().link
    finished(ann)
    expect(ann.locator("#conclusions")).to_contain_text("learned from 9 good images")
    look(ann, "product-suspects")
    ann.get_by_role("group", name="bad 5.png").get_by_label("Defective").check()
    press(ann, "Apply the decisions")
    finished(ann)
    add(ann, "not learned from", files(tmp_path, [9], bad=True))
    expect(ann.locator("#tried")).to_contain_text("reject", timeout=300_000)
    assert not list(server.recipes.iterdir())
    press(ann, "Go live")
    expect(ann.locator(".title")).to_contain_text("Live:")
    look(ann, "product-live")
    assert [x.ruling for x in live_recipe(server).references if x.name == "bad 5.png"] == ["defective"]
    assert [x.who for x in flawscope.revisions(server.recipes / "stud.recipe")] == ["Ann"]


def test_live_shows_each_part_a_stations_alarm_and_a_lost_connection(ann, server, client, tmp_path):
    ann.goto("/live")
    expect(ann.locator("#part")).to_contain_text("Waiting for the first part")
    ann.goto("/audit")  # The feed must start anew for a viewer who comes right after the last has left.
    ann.goto("/live")
    expect(ann.locator("#part")).to_contain_text("Waiting for the first part")
    assert client.inspect(stud(0), "stud", part_id="good 0").verdict == "pass"
    expect(ann.locator(".call")).to_contain_text(re.compile("✓.*pass.*good 0", re.DOTALL))
    look(ann, "live-pass")
    client.inspect(stud(20, bad=True), "stud", part_id=MARKUP)
    expect(ann.locator(".call.reject")).to_contain_text(MARKUP)
    expect(ann.locator("#figures")).to_contain_text("50.0%")
    more = f"[modbus]\nport = {free_ports(1)[0]}"
    with station(settings_file(tmp_path, server.address, 'kind = "replay"\npath = "none"', more, 'name = "line1"')):
        expect(ann.locator("#alarms")).to_contain_text("Station line1: The camera is lost.")
        client.inspect(stud(21, bad=True), "stud", part_id="bad 21")
        expect(ann.locator(".call")).to_contain_text("bad 21")
        look(ann, "live-reject")
    (console := console_process(server)).send_signal(signal.SIGSTOP)
    expect(ann.locator("#curtain")).to_contain_text("Connection lost")
    look(ann, "live-lost")
    assert client.inspect(stud(1), "stud", part_id="while stopped").verdict == "pass"
    console.kill()
    assert client.inspect(stud(2), "stud", part_id="while dead").verdict == "pass"
    expect(ann.locator(".call")).to_contain_text("while dead")
    expect(ann.locator("#curtain")).to_contain_text("No new part")
    expect(ann.locator("#alarms")).to_contain_text("Station line1 is silent.")
    look(ann, "live-stale")


def test_two_people_review_with_one_key_each_and_undo_and_no_recipe_changes(ann, bob, server, client):
    revision = live_recipe(server).revision
    client.inspect(stud(22, bad=True), "stud", part_id="master", master="bad")
    client.inspect(stud(23, bad=True), "stud", part_id="bad 23")
    for page, name in ((bob, "bad 23"), (ann, "bad 21")):
        page.goto("/review?verdict=reject")
        expect(page.locator("h1")).to_have_text(name)
    expect(bob.locator("#waiting")).to_have_text("3 waiting")
    look(bob, "review")
    for key in "hz":
        bob.keyboard.press(key)
    moves = bob.eval_on_selector_all(".pane img", "(images) => images.map((x) => x.style.transform)")
    assert len(moves) == 2 and moves[0] == moves[1] and "scale(1)" not in moves[0]
    expect(bob.locator("#shown")).to_have_attribute("src", re.compile("heat"))
    look(bob, "review-heat")
    for key, name in (("g", MARKUP), ("u", "bad 23"), ("s", MARKUP), ("d", "bad 23"), ("d", "Review")):
        bob.wait_for_load_state()
        bob.keyboard.press(key)
        expect(bob.locator("h1")).to_have_text(name)
    bob.goto(ann.locator(".viewer").get_attribute("data-part"))
    bob.get_by_label("A note").fill(MARKUP)
    press(bob, "✕ Defective")
    expect(bob.locator("#decision")).to_contain_text(MARKUP)
    ann.keyboard.press("g")
    expect(ann.locator(".notice.wrong")).to_contain_text("Bob has just decided that bad 21 is defective")
    assert live_recipe(server).revision == revision


def test_improve_tunes_moves_the_threshold_draws_publishes_and_goes_back(ann, server, client, tmp_path):
    first = live_recipe(server).revision
    ann.goto("/improve/stud")
    add(ann, "Add good parts", files(tmp_path, [30]))
    expect(ann.locator("#labels")).to_contain_text("1 good and 3 defective")
    press(ann, "Tune")
    finished(ann)
    (chart := ann.locator(".histogram")).scroll_into_view_if_needed()
    box = chart.bounding_box()
    ann.mouse.move(box["x"] + box["width"] / 2, box["y"] + 50)
    ann.mouse.down()
    ann.mouse.move(box["x"] + 10, box["y"] + 50)
    ann.mouse.up()
    assert ann.get_by_label("Threshold", exact=True).input_value() == "0.05"
    expect(ann.locator("#sides")).to_contain_text("Good, would fail")
    foreseen = re.search(r"False rejects: (\d+ of \d+)", ann.inner_text("#errors"))[1]
    look(ann, "improve-dragged")
    press(ann, "Apply the threshold")
    finished(ann)
    expect(ann.locator("#comparison tr:last-child td:last-child")).to_contain_text(foreseen)
    expect(ann.locator("#comparison")).to_contain_text("Good: now wrong")
    look(ann, "improve-compared")

    ann.get_by_role("link", name="Draw zones").click()
    canvas = ann.locator("#zones svg")
    middle = np.array([canvas.bounding_box()[x] for x in ("width", "height")]) / 2
    for button, corners in (("Add a zone", (-0.5, 0.5)), ("Mask an area", (-0.95, -0.75))):
        press(ann, button)
        for corner in ((0, 0), (1, 0), (1, 1), (0, 1)):
            canvas.click(position=dict(zip("xy", middle + middle.min() * np.take(corners, corner), strict=True)))
    ann.locator("[data-field=name]").fill(MARKUP)
    for name in ("Columns", "Rows"):
        ann.get_by_label(name).fill("2")
    look(ann, "areas")
    press(ann, "Apply the zones")
    finished(ann)
    assert live_recipe(server).revision == first
    ann.get_by_label("Why, for the audit trail").fill("stricter")
    press(ann, "Publish")
    new = live_recipe(server)
    assert (new.settings.threshold, len(new.lessons), new.settings.zones[0].name) == (0.05, 3, MARKUP)
    np.testing.assert_allclose(new.settings.zones[0].points, [(40, 40), (120, 40), (120, 120), (40, 120)], atol=2)
    assert np.argwhere(read_pages(new.ignored, "")[0]).mean(axis=0) == pytest.approx([12, 12], abs=2)
    eventually(lambda: client.inspect(stud(3), "stud").revision == new.revision)
    press(ann, "Go back")
    expect(ann.locator(".title")).to_contain_text(f"Live: {first}")
    eventually(lambda: client.inspect(stud(3), "stud").revision == first)


def test_a_revision_is_qualified_and_signed_off(ann, tmp_path):
    ann.goto("/improve/stud")
    press(ann, "Look at the live recipe")
    finished(ann)
    add(ann, "Add good parts for sign-off", files(tmp_path, [6]))
    add(ann, "Add defective parts for sign-off", files(tmp_path, [41, 42], bad=True))
    press(ann, "Qualify")
    finished(ann)
    expect(ann.locator(".outcome")).to_contain_text("Escapes: 0 of 2")
    press(ann, "Sign off")
    expect(ann.locator(".outcome")).to_contain_text("Signed off by Ann")
    look(ann, "improve-signed")
    assert "stud: qualification" in ann.request.get(ann.get_by_text("The page to print").get_attribute("href")).text()
    ann.goto("/setup/stud")
    expect(ann.get_by_text("At 60% contrast")).to_be_visible()
    look(ann, "product-measured")
    ann.goto("/setup")
    look(ann, "setup")


def test_history_finds_a_part_says_who_decided_and_exports(ann):
    ann.goto("/history")
    expect(ann.locator(".places rect").first).to_be_visible()
    look(ann, "history")
    ann.get_by_label("Reason").select_option("surface")
    ann.get_by_label("Verdict").select_option("reject")
    ann.get_by_label("Part id").fill("bad 21")
    press(ann, "Find")
    expect(ann.locator("#parts tbody tr")).to_have_count(1)
    ann.get_by_role("link", name="bad 21").click()
    expect(ann.locator(".facts")).to_contain_text(re.compile("by Ann: enrolled.*Sign-off.*Ann", re.DOTALL))
    expect(ann.locator("#decision")).to_contain_text("Bob decided that it is defective")
    look(ann, "part")
    rows = list(csv.DictReader(io.StringIO(ann.request.get("/history.csv?reason=surface").body().decode("utf-8-sig"))))
    assert [(x["part_id"], x["labelled_by"]) for x in rows if x["label"]] == [
        (x, "Bob") for x in ("bad 23", "bad 21", MARKUP)
    ]
    ann.goto("/audit")
    for entry in ("Bob stud took back", "Ann stud signed off", "Ann stud published revision", "Ann invited Bob"):
        expect(ann.locator("#audit")).to_contain_text(entry, use_inner_text=True)
    look(ann, "audit")


def test_a_viewer_can_only_look_and_an_operator_only_decide(browser, server, ann, bob):
    vera = invited(browser, server, ann, "Vera", "viewer")
    look(ann, "people")
    vera.goto("/improve/stud")
    expect(vera.get_by_role("button", name="Tune")).to_be_disabled()
    vera.goto("/review")
    expect(vera.get_by_text("Deciding needs an operator")).to_be_visible()
    posts = ("/parts/1/decide", "/products/stud/restore", "/people")
    assert [[page.request.post(x, form={"a": 1}).status for x in posts] for page in (vera, bob)] == [
        [403, 403, 403],
        [400, 403, 403],
    ]
    ann.locator("form", has_text="Vera").get_by_role("button", name="Remove").click()
    expect(ann.get_by_text("Vera is removed")).to_be_visible()
    vera.reload()
    expect(vera.locator("h1")).to_have_text("Sign in")
    press(bob, "Sign out")
    bob.get_by_label("Name").fill("bob")
    bob.get_by_label("Password").fill(PASSWORD)
    press(bob, "Sign in")
    expect(bob.locator(".who")).to_contain_text("Bob")


@pytest.mark.heavy
def test_a_zero_shot_recipe_learns_from_its_frames_and_gets_a_tray(ann, server, client):
    ann.goto("/setup")
    ann.get_by_label("Name").fill("disc")
    press(ann, "Begin")
    press(ann, "Go on with no images")
    finished(ann)
    press(ann, "Go live")
    eventually(lambda: 'Serving "disc"' in server.log(), 300)
    for serial in range(2):
        client.inspect(np.hstack([stud(serial), stud(10 + serial)]), "disc")
    ann.reload()
    look(ann, "product-zero-shot")
    press(ann, "Learn from them")
    finished(ann)
    expect(ann.locator("#conclusions")).to_contain_text("learned from 2 good images")
    ann.goto("/improve/disc/areas")
    ann.get_by_label("Columns").fill("2")
    press(ann, "Apply the tray")
    finished(ann)
    press(ann, "Publish")
    recipe = flawscope.Recipe.load(server.recipes / "disc.recipe")
    assert (str(recipe.settings.tray), len(recipe.references)) == ("2x1@0,0,320,160", 4)
