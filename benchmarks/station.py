"""The station against the real server: its delay and memory, or its results while all around it is killed at random.

python benchmarks/station.py delay
python benchmarks/station.py faults --cycles 5000      needs mediamtx and mosquitto on the PATH
"""

import argparse
import getpass
import json
import logging
import os
import random
import shutil
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import psutil
from rtsp_camera import RtspCamera
from served import COMMAND, Server, serving

import flawscope
from flawscope.arrays import Array
from flawscope.io.images import encode_png, read_pages
from flawscope.monitoring import records
from flawscope.serving.processes import free_ports
from flawscope_client import Client
from flawscope_station.handshake import Code
from flawscope_station.plc import NoAnswerError, Plc, Seen

DEADLINE, SIDE, BITS = 3, 160, 16
FAULT_EVERY = {"link": 40, "broker": 50, "camera": 80, "server": 240}  # seconds, on average


def part(serial: int, *, bad: bool = False, side: int = SIDE) -> Array:
    """A small disc, which is quick to inspect. Its serial number is in the shades of a faint strip at the top."""
    rng = np.random.default_rng(serial)
    image = cv2.circle(np.full((SIDE, SIDE), 40, np.uint8), (80, 80), 26, (190,), cv2.FILLED, cv2.LINE_AA)
    grain = cv2.GaussianBlur(rng.normal(0, 25, image.shape), (0, 0), 1.5)
    image = np.where(image > 100, image + grain, image).astype(np.uint8)
    image[:8] += np.repeat([6 * (serial >> bit & 1) for bit in range(BITS)], SIDE // BITS).astype(np.uint8)
    return cv2.resize(cv2.line(image, (66, 70), (94, 90), (0,), 5) if bad else image, (side, side))


def serial_in(path: str) -> int:
    strip = read_pages(path, path)[0][2:6].reshape(4, BITS, -1).mean(axis=(0, 2))
    return sum(1 << bit for bit in range(BITS) if strip[bit] > 43)


def enrolled(folder: Path) -> Path:
    good = [part(serial) for serial in range(7, 2**BITS, 4099)]
    chosen: dict[str, Any] = {"networks": {"sam": "none"}, "rotates": False, "flips": False}
    # The video codec raises the scores of good parts to about 1. Bad ones score about 3.
    flawscope.change(flawscope.enroll(good, "disc", **chosen), threshold=2).recipe.save(
        folder / "recipes" / "disc.recipe"
    )
    return folder / "recipes"


class Program:
    def __init__(self, *command: object, out: Path | None = None) -> None:
        self._command, self._out = list(map(str, command)), out or Path("/dev/null")
        self.start()

    def start(self) -> None:
        with self._out.open("a") as out:
            self.process = psutil.Popen(self._command, stdout=out, stderr=subprocess.DEVNULL)

    def kill(self) -> None:
        with suppress(psutil.NoSuchProcess):
            self.process.kill()
        self.process.wait()


@contextmanager
def station(folder: Path, address: str, tables: str) -> Iterator[Program]:
    settings = f'server = "{address}"\nstate = "state"\ndeadline = {DEADLINE}\n[recipes]\n1 = "disc"\n{tables}'
    (folder / "station.toml").write_text(settings)
    running = Program(COMMAND.with_name("flawscope-station"), folder / "station.toml", "--json", out=folder / "out")
    try:
        yield running
    finally:
        running.kill()


def delay(folder: Path, cycles: int) -> None:
    """Each way's time, less what the server says that it took itself: that varies by more than the station adds."""
    (folder / "frame.png").write_bytes(encode_png(part(7, side=900)))
    os.mkfifo(folder / "out")
    results = os.fdopen(os.open(folder / "out", os.O_RDWR))
    (port,), times = free_ports(1), dict[str, float]()
    tables = f'[camera]\nkind = "replay"\npath = "frame.png"\nloop = true\n[modbus]\nport = {port}'
    with (
        serving(enrolled(folder)) as server,
        station(folder, server.address, tables),
        Client(server.address) as client,
    ):
        plc = Plc("127.0.0.1", port, 30, scan=0.001)
        for number in range(cycles):
            start = time.perf_counter()
            client.inspect(folder / "frame.png", "disc", part_id=f"call {number}")
            times[f"call {number}"] = time.perf_counter() - start
            plc.prepare(1, f"plc {number}")
            start = time.perf_counter()
            inspection = plc.trigger()
            results.readline()  # Polling for it would take a core from the server.
            plc.await_result(inspection)
            times[f"plc {number}"] = time.perf_counter() - start
            assert plc.result(inspection).code == Code.PASS
        own = {x["part_id"]: x["milliseconds"] for x in records.read(server.records, records.Filter())}
    for way in ("call", "plc"):
        whole, outside = np.array([(1000 * x, 1000 * x - own[name]) for name, x in times.items() if way in name]).T
        print(f"{way}: median {np.median(whole):.1f} ms; outside the server", np.percentile(outside, (50, 95)).round(1))


def disturb(
    name: str, kill: Callable[[], None], restore: Callable[[], None], done: threading.Event, counts: Counter[str]
) -> None:
    chance = random.Random(name)
    while not done.wait(chance.expovariate(1 / FAULT_EVERY[name])):
        counts[name] += 1
        kill()
        time.sleep(chance.uniform(0.1, 4))
        restore()


def run_line(plc: Plc, camera: RtspCamera, cycles: int, memory: Callable[[], None]) -> tuple[dict[int, Any], set[int]]:
    """By serial number: its inspection's number and what the PLC saw, if that trigger was acknowledged. And the bad."""
    taken, bad, chance, serial = dict[int, tuple[int, Seen | None]](), set[int](), random.Random(0), 0
    while len(taken) < cycles:
        serial += 1
        bad |= {serial} if chance.random() < 0.3 else set()
        with suppress(NoAnswerError):
            plc.prepare(1, str(serial))
            camera.picture = part(serial, bad=serial in bad)
            taken[serial] = (number := plc.trigger(), None)
            taken[serial] = (number, seen := plc.result(number))
            time.sleep(0.4 * (seen.code == Code.ERROR))  # Otherwise an outage would use up the cycles.
        if serial % 100 == 0:
            memory()
            print(len(taken), end="\r", file=sys.stderr)
    return taken, bad


def faults(folder: Path, cycles: int) -> None:
    (modbus, link, mqtt, rtsp, *ports), recipes = free_ports(7), enrolled(folder)
    # It saves after each message, as a broker must that may be killed.
    lines = [
        f"user {getpass.getuser()}",
        "persistence true",
        f"persistence_location {folder}/",
        "autosave_on_changes true",
    ]
    lines += ["autosave_interval 1", "max_queued_messages 0", f"listener {mqtt} 127.0.0.1", "allow_anonymous true"]
    (folder / "mosquitto.conf").write_text("\n".join(lines))
    camera = RtspCamera(shutil.which("mediamtx") or "mediamtx", rtsp, folder, part(0))
    tables = f'[camera]\nkind = "stream"\nsource = "{camera.url}"\nlatency = 0.04\n'
    tables += f"[modbus]\nport = {modbus}\n[mqtt]\nport = {mqtt}"
    done, counts, megabytes = threading.Event(), Counter[str](), list[float]()
    with ExitStack() as held:
        server: list[Server] = []
        lifetime = held.enter_context(ExitStack())

        def start_server() -> None:
            server[:] = [lifetime.enter_context(serving(recipes, records=folder / "records", ports=ports))]

        def kill_server() -> None:
            for process in server[0].family():
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            lifetime.close()

        start_server()
        camera.start()
        broker = Program(shutil.which("mosquitto", path="/usr/sbin") or "mosquitto", "-c", folder / "mosquitto.conf")
        relay = Program(sys.executable, Path(__file__).with_name("relay.py"), link, modbus)
        time.sleep(1)
        lasting = ("-h", "127.0.0.1", "-p", mqtt, "-q", 1, "-c", "-i", "mes")
        listener = Program("mosquitto_sub", *lasting, "-t", "flawscope/+/result", out=folder / "mqtt")
        running = held.enter_context(station(folder, server[0].address, tables))
        victims: dict[str, Any] = {"link": relay, "broker": broker, "camera": camera}
        for each in (listener, *victims.values()):
            held.callback(each.kill)
        ways = {name: (each.kill, each.start) for name, each in victims.items()} | {
            "server": (kill_server, start_server)
        }
        threads = [threading.Thread(target=disturb, args=(name, *way, done, counts)) for name, way in ways.items()]
        for thread in threads:
            thread.start()

        def memory() -> None:
            megabytes.append(running.process.memory_info().rss / 1e6)

        try:
            taken, bad = run_line(Plc("127.0.0.1", link, DEADLINE + 12, scan=0.02), camera, cycles, memory)
        finally:
            done.set()
            for thread in threads:
                thread.join()
        time.sleep(6)
    print(f"Killed: {dict(counts)}. The station's MB, every 500 parts: {[round(x) for x in megabytes[::5]]}")
    sys.exit(not judge(folder, taken, bad))


def judge(folder: Path, taken: dict[int, Any], bad: set[int]) -> bool:
    seen = {serial: result for serial, (_, result) in taken.items() if result}
    lines = list(records.read(folder / "records", records.Filter()))
    recorded = {int(line["part_id"]): line for line in lines}
    given, published = ([json.loads(x) for x in (folder / name).read_text().splitlines()] for name in ("out", "mqtt"))
    times, sent = Counter(x["number"] for x in given), {(x["number"], x["part_id"], x["verdict"]) for x in published}
    judged = {serial: x.code.name.lower() for serial, x in seen.items() if x.code != Code.ERROR}
    wrong = {
        "results with another part's id": sum(x.part_id != str(serial) for serial, x in seen.items()),
        "records with another part's frame": sum(serial_in(x["image"]) != n for n, x in recorded.items() if x["image"]),
        "false passes": sum(x == "pass" for serial, x in judged.items() if serial in bad),
        "verdicts that their record lacks": sum(recorded.get(n, {}).get("verdict") != x for n, x in judged.items()),
        "parts with two records or results": len(lines) - len(recorded) + sum(n > 1 for n in times.values()),
        "acknowledged triggers with no result": len(taken) - len(seen),
        "results that MQTT lacks": sum((x.number, x.part_id, x.code.name.lower()) not in sent for x in seen.values()),
    }
    outcomes = Counter(f"{x.code.name} {x.fault.name}".removesuffix(" NONE").lower() for x in seen.values())
    print(f"{len(taken)} acknowledged, {len(seen)} results: {dict(outcomes)}; {len(bad & taken.keys())} bad parts.")
    print(f"Good parts not passed: {sum(x != 'pass' for n, x in judged.items() if n not in bad)}.")
    print(f"Errors that the server had judged too late: {sum(n in recorded for n in seen.keys() - judged.keys())}.")
    print(f"Frames compared: {sum(bool(x['image']) for x in lines)}.", wrong)
    return not any(wrong.values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=("delay", "faults"))
    parser.add_argument("--cycles", type=int, default=200)
    args = parser.parse_args()
    logging.disable()  # pymodbus would tell of every cut link.
    warnings.simplefilter("ignore", flawscope.EnrolmentWarning)
    with tempfile.TemporaryDirectory() as scratch:
        (delay if args.what == "delay" else faults)(Path(scratch), args.cycles)
