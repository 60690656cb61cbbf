"""Drawn parts, and running the real commands."""

import http.client
import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

import cv2
import numpy as np
import pytest

from flawscope import ImageError
from flawscope.io.images import encode_png
from flawscope.serving.processes import free_ports
from flawscope_client import Client

BIN = Path(sys.executable).parent
SPOT_XY, SPOT_RADIUS = (330, 150), 14


def plate(serial, *, spot=False, grain=60, hole=True):
    """A grey 480×360 cast plate with a hole and a slot. Its grain differs with `serial`; `spot` adds a round stain."""
    rng = np.random.default_rng(serial)
    shape = np.zeros((360, 480), np.uint8)
    cv2.rectangle(shape, (50, 40), (430, 320), 1, cv2.FILLED)
    cv2.circle(shape, (120, 110), 30, int(not hole), cv2.FILLED)
    cv2.rectangle(shape, (280, 260), (390, 280), 0, cv2.FILLED)
    grain = cv2.GaussianBlur(rng.normal(0, grain, shape.shape), (0, 0), 2)
    image = np.where(shape, 175 + grain, 35) + rng.normal(0, 1.5, shape.shape)
    image = np.clip(image, 0, 255).astype(np.uint8)
    if spot:
        image[cv2.circle(np.zeros_like(image), SPOT_XY, SPOT_RADIUS, 1, cv2.FILLED) > 0] //= 2
    return image


def dimpled(serial, at_xy=(240, 180), depth=8):
    """With a faint ring that the recipe lets pass; and its mask."""
    image, ring = plate(serial), cv2.circle(np.zeros((360, 480), np.uint8), at_xy, 5, 1, 2) > 0
    image[ring] -= depth
    return image, cv2.circle(np.zeros_like(image), at_xy, 7, 1, cv2.FILLED) > 0


def stud(serial, *, bad=False):
    """A small part on a plain ground, which is quick to inspect. A bad one has a black gash."""
    rng = np.random.default_rng(serial)
    image = cv2.circle(np.full((160, 160), 40, np.uint8), (80 + serial % 3, 80), 26, 190, cv2.FILLED, cv2.LINE_AA)
    image = np.where(image > 100, image + cv2.GaussianBlur(rng.normal(0, 25, image.shape), (0, 0), 1.5), image)
    return cv2.line(image.astype(np.uint8), (66, 70), (94, 90), 0, 5) if bad else image.astype(np.uint8)


def peer(name):
    """Another maker's program. Without it the test is skipped."""
    places = [os.environ["PATH"], "/usr/sbin", str(BIN.parent / "peers" / "bin")]
    return shutil.which(name, path=os.pathsep.join(places)) or pytest.skip(f"{name} is not installed")


def npm_package(name):
    path = Path(__file__).parent / "peers" / "node_modules" / name
    return path if path.exists() else pytest.skip(f"npm's {name} is not installed")


def moved(image, angle=0, shift_xy=(0, 0)):
    """A plate, smaller and turned in a square frame; and the [2, 3] move."""
    move = cv2.getRotationMatrix2D((240, 180), angle, 0.7)
    move[:, 2] += np.add(shift_xy, (-40, 20))
    return cv2.warpAffine(image, move, (400, 400), flags=cv2.INTER_AREA, borderValue=35), move


@contextmanager
def browsing(path):
    """The page in a real browser. It may ask for no other file, and cause no complaint."""
    from playwright.sync_api import sync_playwright

    installed = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=installed).new_page()
        asked, complaints = [], []
        page.on("request", lambda request: asked.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(path.as_uri())
        yield page
        assert ([url for url in asked if not url.startswith("data:")], complaints) == ([path.as_uri()], [])


def passing(inspector, images):
    """For each image, whether it passes. An error is not a pass."""

    def passes(image):
        with suppress(ImageError):
            return inspector.inspect(image).verdict == "pass"
        return False

    return [passes(image) for image in images]


def write(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encode_png(pixels))
    return path


def run(*arguments, program="flawscope", **options):
    command = [BIN / program, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=3600, **options)


def json_lines(finished):
    return [json.loads(line) for line in finished.stdout.splitlines()]


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"not within {seconds} s"
        time.sleep(0.05)
    return found


def fetch(port, path):
    """The status and the text, or 0 if nothing answers."""
    with suppress(OSError), closing(http.client.HTTPConnection("127.0.0.1", port, timeout=10)) as connection:
        connection.request("GET", path)
        answer = connection.getresponse()
        return answer.status, answer.read().decode()
    return 0, ""


def metric(server, name, **labels):
    lines = [
        line for line in fetch(server.ports[2], "/metrics")[1].splitlines() if line.startswith(f"flawscope_{name}{{")
    ]
    return sum(float(line.split()[-1]) for line in lines if all(f'{k}="{v}"' in line for k, v in labels.items()))


def pages(count):
    """A TIFF that takes long to inspect."""
    return cv2.imencodemulti(".tiff", [plate(50)] * count, [cv2.IMWRITE_TIFF_COMPRESSION, 1])[1].tobytes()


def port_options(ports):
    return [f"--{name}-port={port}" for name, port in zip(("grpc", "http", "metrics"), ports, strict=True)]


@contextmanager
def serving(recipes, *options, **access):
    """The real `flawscope serve` on loopback. Yields its process, with `address` and `ports` added."""
    ports = free_ports(3)
    with started([BIN / "flawscope", "serve", recipes, *port_options(ports), *options], ports, **access) as server:
        yield server


@contextmanager
def started(command, ports, stderr=None, **access):
    server = subprocess.Popen(command, stderr=stderr)
    server.address, server.ports = f"127.0.0.1:{ports[0]}", ports
    try:
        deadline = time.monotonic() + 600
        with Client(server.address, **access) as client:
            while not client.is_ready():
                assert server.poll() is None and time.monotonic() < deadline, "the server did not start"
                time.sleep(0.2)
        yield server
    finally:
        server.terminate()
        server.wait(30)


def assert_same(served, embedded):
    assert (served.verdict, served.reasons) == (embedded.verdict, embedded.reasons)
    assert served.check_scores == pytest.approx(embedded.check_scores, abs=1e-3)
    assert served.score == pytest.approx(embedded.score, abs=1e-3)
    np.testing.assert_array_equal(served.mask, embedded.mask, strict=True)
    np.testing.assert_allclose(served.anomaly_map, embedded.anomaly_map, atol=1e-3)
    for ours, theirs in zip(served.defects, embedded.defects, strict=True):
        assert asdict(ours) == asdict(theirs) | {"score": pytest.approx(theirs.score, abs=1e-3)}
    for ours, theirs in zip(served.zones, embedded.zones, strict=True):
        assert asdict(ours) == asdict(theirs) | {"score": pytest.approx(theirs.score, abs=1e-3)}
    assert served.review_threshold == embedded.review_threshold
    assert (served.revision, served.precision, served.page) == (embedded.revision, embedded.precision, embedded.page)
