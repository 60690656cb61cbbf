"""How time and memory grow with the size of a frame and the number of files, through the command line."""

import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
from endurance import part
from served import COMMAND
from timing import forget_features

import flawscope
from flawscope.arrays import Array
from flawscope.generated import specimen

PRODUCT = 11


def command(*arguments: object, statuses: tuple[int, ...] = (0, 1)) -> tuple[float, list[float], float]:
    """Its seconds, the seconds before each line that it prints, and its peak GB."""
    times = [time.perf_counter()]
    with subprocess.Popen(
        [COMMAND, *map(str, arguments)], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:
        for line in process.stdout or ():
            assert json.loads(line).get("verdict") != "error", line
            times.append(time.perf_counter())
        _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) in statuses, arguments
    return time.perf_counter() - times[0], np.diff(times).tolist(), usage.ru_maxrss * 1024 / 1e9


def frame(serial: int, side: int, flawed: bool = False) -> Array:
    """The flaw is a large blot, since only a part that does not pass is outlined."""
    image = cv2.resize(specimen(PRODUCT, serial, size=min(side, 768)).image, (side, side))
    return cv2.circle(image, (side // 2, side // 2), side // 25, (255, 0, 255), cv2.FILLED) if flawed else image


def by_size(folder: Path, side: int) -> str:
    (good := folder / f"good-{side}").mkdir()
    for serial in range(100, 116):
        cv2.imwrite(f"{good}/{serial}.png", frame(serial, side))
    cv2.imwrite(png := f"{folder}/part.png", frame(9, side))
    cv2.imwrite(tiff := f"{folder}/part.tif", frame(9, side).astype(np.uint16) * 257)
    cv2.imwrite(flawed := f"{folder}/flawed.png", frame(9, side, flawed=True))
    forget_features()
    enrolling, _, enrolling_gb = command("enroll", good, "--out", recipe := folder / f"{side}.recipe")
    _, steps, gigabytes = command("inspect", recipe, *[png] * 5, *[tiff] * 5, *[flawed] * 5, "--json", statuses=(1,))
    zero_shot = command("inspect", folder / "none.recipe", *[png] * 5, "--json")[1]
    times = " | ".join(f"{1000 * np.median(some[1:4]):.0f}" for some in (steps, steps[5:], steps[10:], zero_shot))
    return f"| {side}×{side} | {times} | {gigabytes:.2f} | {enrolling:.0f} s, {enrolling_gb:.2f} GB |"


def by_count(folder: Path, count: int) -> str:
    """Small parts on plain ground, of which one in twenty is flawed."""
    for name in ("good", "bad"):
        (folder / f"{count}/{name}").mkdir(parents=True)
    for serial in range(20):
        cv2.imwrite(f"{folder}/{serial}.png", part(100 + serial, flawed=serial == 0))
    for number in range(count):
        os.link(folder / f"{number % 20}.png", folder / f"{count}/{'good' if number % 20 else 'bad'}/{number}.png")
    recipe, parts, out = folder / "small.recipe", folder / str(count), ("--out", folder / f"out-{count}", "--json")
    runs = [command("inspect", recipe, parts, *out)]
    runs += [command("evaluate", parts, "--recipe", recipe, *out)] if count <= 1000 else []
    return (
        f"| {count:,} | " + " | ".join(f"{seconds:.1f} s, {gigabytes:.2f} GB" for seconds, _, gigabytes in runs) + " |"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        command("enroll", "--out", Path(scratch) / "none.recipe")
        print("| frame | PNG, ms | 16-bit TIFF | flawed PNG | zero-shot | GB | enrolling 16 |\n" + "|---" * 7 + "|")
        for side in (256, 1024, 2500, 5000):
            print(by_size(Path(scratch), side), flush=True)
        flawscope.enroll(map(part, range(16))).save(Path(scratch) / "small.recipe")
        print("\n| files | `inspect --out` | `evaluate` |\n" + "|---" * 3 + "|")
        for count in (10, 100, 1000, 10_000):
            print(by_count(Path(scratch), count), flush=True)
