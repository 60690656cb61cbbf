"""The real console in a real browser."""

import os
import re
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

from helpers import BIN, eventually, free_ports, npm_package, port_options

PASSWORD = "a long enough password"
PANEL, DESK = {"width": 1024, "height": 768}, {"width": 1600, "height": 1000}


class Served:
    """`flawscope serve` with a console, on an empty folder at first. It can be started again."""

    def __init__(self, folder, *options):
        *self.ports, self.port = free_ports(4)
        self.folder, self.recipes, self.records = folder, folder / "recipes", folder / "records"
        self.address, self.url, self._options = f"127.0.0.1:{self.ports[0]}", f"http://127.0.0.1:{self.port}", options

    def start(self):
        command = [BIN / "flawscope", "serve", self.recipes, "--records", self.records, *port_options(self.ports)]
        with (self.folder / "log").open("w") as log:
            self.process = subprocess.Popen([*command, f"--console-port={self.port}", *self._options], stderr=log)
        found = eventually(lambda: re.search(r"https?://\S+", self.log()) or self.process.poll() is not None)
        assert found is not True, self.log()
        self.link = found[0]
        return self

    def log(self):
        return (self.folder / "log").read_text()

    def stop(self):
        self.process.terminate()
        return self.process.wait(30)


@contextmanager
def chromium():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    installed = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=installed, args=["--disable-background-networking"])


def new_page(browser, url, **options):
    """Its `faults` are errors of scripts or of the content policy, and requests that leave the console."""
    page = browser.new_context(base_url=url, viewport=PANEL, has_touch=True, **options).new_page()
    page.faults = []
    page.on("dialog", lambda dialog: dialog.accept())
    page.on("pageerror", lambda error: page.faults.append(str(error)))
    page.on("console", lambda message: "Content Security" in message.text and page.faults.append(message.text))
    page.on("request", lambda request: request.url.startswith((url, "data:")) or page.faults.append(request.url))
    return page


def press(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()


def join(page, link, name=None):
    page.goto(link)
    if name:
        page.get_by_label("Your name").fill(name)
    page.get_by_label("New password").fill(PASSWORD)
    page.get_by_label("The same again").fill(PASSWORD)
    press(page, "Begin")
    page.wait_for_selector("nav")


def finished(page, seconds=600):
    """Waits for the job that the page is about to show."""
    page.wait_for_selector(".job")
    page.wait_for_selector(".job", state="detached", timeout=1000 * seconds)
    page.wait_for_load_state()
    assert page.locator(".notice.wrong").all_inner_texts() == []


def look(page, name):
    """Nothing serious from axe-core, nothing that sticks out, and no broken picture. $SCREENSHOTS keeps pictures."""
    page.wait_for_load_state()
    if folder := os.environ.get("SCREENSHOTS"):
        for size in (DESK, PANEL):
            page.set_viewport_size(size)
            page.screenshot(path=Path(folder) / f"{name}-{size['width']}.png", full_page=True)
    assert page.evaluate("document.documentElement.scrollWidth") <= PANEL["width"]
    assert page.evaluate("[...document.images].filter((x) => x.complete && !x.naturalWidth).map((x) => x.src)") == []
    page.evaluate((npm_package("axe-core") / "axe.min.js").read_text() + ";0")
    found = page.evaluate("axe.run({ preload: false }).then((x) => x.violations)")
    serious = [(x["id"], x["nodes"][0]["html"]) for x in found if x["impact"] in ("serious", "critical")]
    assert not serious + page.faults, (name, serious, page.faults)
