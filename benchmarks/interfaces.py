"""Time from file to result through Python, the command line and gRPC, for parts that pass and parts that do not.

python benchmarks/interfaces.py                            on generated parts
python benchmarks/interfaces.py bottle.recipe parts/ --server localhost:8001
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

import flawscope
from flawscope.generated import specimen
from flawscope.images import encode_png, find_images

Timing = tuple[str, float]  # verdict, seconds


def timed(inspect: Callable[[Path], str], images: Sequence[Path]) -> list[Timing]:
    for image in images:  # Engines compile for each shape at first sight.
        inspect(image)
    timings = []
    for image in images:
        start = time.perf_counter()
        timings.append((inspect(image), time.perf_counter() - start))
    return timings


def through_command(recipe: Path, images: Sequence[Path]) -> tuple[float, list[Timing]]:
    """The time to the first line, and between the lines of a second round."""
    command = [Path(sys.executable).with_name("flawscope"), "inspect", recipe, *images, *images, "--json"]
    timings, last = [], time.perf_counter()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        for line in process.stdout or ():
            timings.append((json.loads(line)["verdict"], time.perf_counter() - last))
            last = time.perf_counter()
    return timings[0][1], timings[len(images) :]


def print_row(interface: str, timings: Iterable[Timing]) -> None:
    groups: dict[bool, list[float]] = {True: [], False: []}
    for verdict, seconds in timings:
        groups[verdict == "pass"].append(1000 * seconds)
    cells = [f"{np.median(times):.0f} (n={len(times)})" if times else "–" for times in groups.values()]
    print(f"| {interface} | {' | '.join(cells)} |")


def generated_parts(folder: Path) -> tuple[Path, list[Path]]:
    flawscope.enroll([specimen(1, serial, size=900).image for serial in range(4)]).save(folder / "part.recipe")
    for serial in range(10, 30):
        (folder / f"{serial}.png").write_bytes(encode_png(specimen(1, serial, flaws=2 * (serial % 2), size=900).image))
    return folder / "part.recipe", find_images([folder])


def main(recipe: Path, images: list[Path], server: str | None) -> None:
    inspector = flawscope.Inspector(recipe)
    print(
        f"{inspector.target}, {os.cpu_count()} CPUs; median ms\n\n| interface | passes | does not pass |\n|---|---|---|"
    )
    print_row("Python", timed(lambda image: inspector.inspect(image).verdict, images))
    start_up, timings = through_command(recipe, images)
    print_row("command line", timings)
    if server:
        from flawscope_client import Client

        with Client(server) as client:
            print_row("gRPC", timed(lambda image: client.inspect(image, recipe.stem).verdict, images))
    print(f"\nFrom starting the command to its first verdict: {start_up:.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("recipe", nargs="?", type=Path)
    parser.add_argument("images", nargs="*", type=Path)
    parser.add_argument("--server", help="a `flawscope serve` that has this recipe")
    args = parser.parse_args()
    if args.recipe and not args.images:
        parser.error("name the images to time")
    with tempfile.TemporaryDirectory() as scratch:
        recipe, images = (args.recipe, find_images(args.images)) if args.recipe else generated_parts(Path(scratch))
        main(recipe, images, args.server)
