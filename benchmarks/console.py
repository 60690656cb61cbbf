"""The console beside the real server, on a million records: its pages, its delay, and its cost.

python benchmarks/console.py          needs Chromium
"""

import argparse
import base64
import json
import os
import random
import shutil
import subprocess
import tempfile
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from playwright.sync_api import sync_playwright
from served import COMMAND, serving
from station import enrolled, part
from timing import seconds

import flawscope
from flawscope.common.wording import REASONS
from flawscope.io.images import encode_png
from flawscope.monitoring import records
from flawscope.serving.processes import free_ports
from flawscope_client import Client

CONSOLES, DAY = 5, 86400
PANEL = {"width": 1024, "height": 768}
NOTING = """window.shown = {};
new MutationObserver(() => {
  const id = document.querySelector(".call")?.dataset.record;
  requestAnimationFrame(() => setTimeout(() => (shown[id] ??= Date.now())));
}).observe(document.getElementById("part"), { childList: true });"""


def rows(recipes: Path, count: int) -> Iterator[tuple[Any, ...]]:
    """A month of three products. A tenth did not pass, and the newest 20,000 of those name an image."""
    inspector, chance = flawscope.Inspector(recipes / "disc.recipe"), random.Random(0)
    good, bad = (inspector.inspect(part(7, bad=side)).summary() for side in (False, True))
    pngs = {name: base64.b64encode(chance.randbytes(size)).decode() for name, size in (("mask", 500), ("heat", 3500))}
    failed = [bad | pngs | {"verdict": x, "reasons": [reason]} for reason in REASONS[:4] for x in ("review", "reject")]
    texts, start = [(x["verdict"], x["score"], json.dumps(x)) for x in (good, *failed)], time.time() - 30 * DAY
    for number in range(count):
        told = chance.choice(texts[1:]) if chance.random() < 0.1 else texts[0]
        image = ("gone.png", 1) if told[0] != "pass" and number > count - 200_000 else (None, None)
        name = ("disc", "disc", "cap", "ring")[number // 5000 % 4]
        yield None, start + 30 * DAY * number / count, f"P{number}", name, good["revision"], "int8", *told, *image


def pages(page: Any, count: int) -> None:
    day = datetime.fromtimestamp(time.time() - 20 * DAY).isoformat(timespec="minutes")
    searches = ("", "?recipe=cap", "?verdict=pass", "?reason=colour", "?reason=taught", "?part_id=P17", f"?until={day}")
    others = ("/setup", "/setup/disc", "/live", "/review", "/improve/disc", f"/parts/{count // 2}", "/audit")
    for path in (*(f"/history{search}" for search in searches), *others):
        assert page.request.get(path).ok
        print(
            f"| {path} | {1000 * np.median([seconds(page.request.get, path) for _ in range(5)]):.0f} ms |", flush=True
        )


def live(browser: Any, signed_in: Any, client: Client, folder: Path, url: str) -> None:
    frames = [encode_png(part(7, bad=i == 0, side=900)) for i in range(10)]

    def rate() -> float:
        with ThreadPoolExecutor(2) as pool:
            return 30 / seconds(lambda: list(pool.map(lambda frame: client.inspect(frame, "disc"), frames * 3)))

    def watching(held: ExitStack, count: int) -> list[Any]:
        context = held.enter_context(browser.new_context(storage_state=signed_in.storage_state(), viewport=PANEL))
        opened = [context.new_page() for _ in range(count)]
        for page in opened:
            page.goto(f"{url}/live")
            page.wait_for_selector(".call")
        return opened

    with ExitStack() as held:
        (page,), since = watching(held, 1), datetime.now()
        page.evaluate(NOTING + "0")
        for frame in frames * 5:  # back to back, so the server is never idle
            client.inspect(frame, "disc")
        time.sleep(1)
        shown, lines = page.evaluate("shown"), list(records.read(folder, records.Filter(since=since)))
    judged = {str(x["id"]): 1000 * datetime.fromisoformat(x["time"]).timestamp() for x in lines}
    delays = np.percentile([shown[x] - judged[x] for x in judged if x in shown], (50, 95, 100)).round()
    print(f"From verdict to screen, ms (median, 95%, worst): {delays}. Shown: {len(shown.keys() & judged)} of 50.")
    rates: dict[str, list[float]] = {"none": [], "elsewhere": [], "here": []}
    cookie = "; ".join(f"{each['name']}={each['value']}" for each in signed_in.cookies())
    for way in [*rates] * 4:
        with ExitStack() as held:
            watching(held, CONSOLES * (way == "here"))
            for _ in range(CONSOLES * (way == "elsewhere")):  # what the server does for browsers on other machines
                reader = subprocess.Popen(["curl", "-sN", "-b", cookie, f"{url}/live/events", "-o", os.devnull])
                held.enter_context(reader)
                held.callback(reader.kill)
            time.sleep(1)
            rates[way].append(rate())
    print(
        "Parts a second, by where five consoles are open:", {way: np.round(x, 2).tolist() for way, x in rates.items()}
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument("--only", choices=("pages", "live"))
    args = parser.parse_args()
    warnings.simplefilter("ignore", flawscope.EnrolmentWarning)
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        recipes, folder, (port,) = enrolled(Path(scratch)), Path(scratch) / "records", free_ports(1)
        with closing(records.create(folder)) as database, database:
            database.executemany(f"INSERT INTO inspections VALUES (?{', ?' * 10})", rows(recipes, args.records))
        with serving(recipes, f"--console-port={port}", records=folder) as server, Client(server.address) as client:
            link = subprocess.check_output(
                [COMMAND, "invite", "Ann", "--role=engineer", "--records", folder], text=True
            )
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_context(base_url=(url := f"http://127.0.0.1:{port}")).new_page()
            page.request.post("/welcome", form={"token": link.split("=")[1].strip(), "password": link, "again": link})
            if args.only != "live":
                pages(page, args.records)
            if args.only != "pages":
                live(browser, page.context, client, folder, url)
