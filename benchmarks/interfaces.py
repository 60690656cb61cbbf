"""What each interface costs beside the bare Python loop: gRPC, the command line, enrolling, tuning and memory.

python benchmarks/interfaces.py DATA/bottle
"""

import argparse
import os
import resource
import shutil
import subprocess
import tempfile
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import cv2
import numpy as np
from breakdown import Stopwatch
from peer import SHOTS
from served import COMMAND, serving
from timing import forget_features, in_turns, seconds, timer
from tuning import write_trial

import flawscope
from flawscope.arrays import Array
from flawscope.evaluation.datasets import Sample, find_categories
from flawscope.io.images import read_pages
from flawscope.models.networks import Network
from flawscope.runtimes.engine import Engine
from flawscope_client import Client

Rows = Iterator[tuple[str, str]]
RECIPES, LABELLED = 20, 100


def command(*arguments: object) -> None:
    done = subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode < 2, done.stderr


def command_line(recipe: Path, good: Sequence[Path]) -> Rows:
    yield "`--help`", f"{np.median([seconds(partial(command, '--help')) for _ in range(5)]):.2f} s"
    start_up = np.median([seconds(partial(command, "inspect", recipe, good[0])) for _ in range(5)])
    yield "Start, one verdict and exit", f"{start_up:.2f} s"
    images = np.resize(np.array(good), 200).tolist()
    program = "import sys, flawscope\nit = flawscope.Inspector(sys.argv[1])\nfor path in sys.argv[2:]: it.inspect(path)"
    loop = partial(subprocess.run, [COMMAND.with_name("python"), "-c", program, recipe, *images], check=True)
    report = partial(command, "inspect", recipe, *images, "--out", recipe.with_name("report"))
    bare, reported = np.mean([(seconds(loop), seconds(report)) for _ in range(2)], axis=0)
    yield f"`inspect --out` on {len(images)} files, over the bare loop", f"{reported / bare:.2f}×"
    inspector, some = flawscope.Inspector(recipe), images[:10]
    ways = (lambda: list(map(inspector.inspect, some)), lambda: list(inspector.inspect_many(some)))
    looped, together = np.median([list(map(seconds, ways)) for _ in range(5)], axis=0)
    yield "`inspect_many`, of the time of a loop", f"{together / looped:.2f}×"
    yield "Peak memory inspecting", f"{resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9:.2f} GB"


def outside_the_engines(recipe: Path, good: Sequence[Path]) -> Rows:
    """For raw frames that pass. ONNX Runtime hands its tensors on as on a GPU, so the host's reads can be counted."""
    inspector = flawscope.Inspector(recipe, runtime="onnxruntime")
    frames = [x for x in (read_pages(path, "")[0] for path in good) if inspector.inspect(x).verdict == "pass"]
    engines, answers, rows = inspector.engines, list[Any](), []

    def watched(network: Network) -> Engine:
        def run(inputs: Mapping[str, Array], outputs: Sequence[str]) -> list[Array]:
            answers.extend(found := engines(network).run(inputs, outputs))
            return found

        return SimpleNamespace(run=lambda *given: watch.timed("engines", run)(*given))

    inspector.engines = cache(watched)
    for frame in frames * 3:
        watch = Stopwatch()
        watch.timed("host", inspector.inspect)(frame)
        rows.append((*watch.seconds.values(), sum(each.host.nbytes for each in answers if each.host is not None)))
        answers.clear()
    host, inside, read = np.median(rows, axis=0)
    yield "Host time outside the engines", f"{1000 * host:.1f} ms, beside {1000 * inside:.0f} in them"
    yield "Bytes that the host reads of their answers", f"{read / 1000:.0f} KB"


def changes(scratch: Path, references: Sequence[Path], tests: Sequence[Sample]) -> Rows:
    """The name is new, so no calibration of this recipe is in the cache."""
    recipe, (last, *rest) = scratch / "changed.other", tests
    trial = [rest[i] for i in np.unique(np.linspace(0, len(rest) - 1, LABELLED).astype(int))]
    write_trial(trial, scratch / "trial", masks=False)
    commands = {
        f"Enrolling {len(references)} images": ("enroll", *references, "--name", time.time_ns(), "--out", recipe),
        f"Tuning with {len(trial)} labelled images": ("tune", recipe, scratch / "trial"),
        "Then teaching one more": ("teach", recipe, "--defective" if last.defective else "--good", last.image),
        "Then setting the threshold": ("set", recipe, "--threshold", 0.9),
    }
    forget_features()
    for name, arguments in commands.items():
        yield name, f"{seconds(partial(command, *arguments)):.0f} s"


def over_grpc(recipe: Path, good: Sequence[Path]) -> Rows:
    """The other recipes have the same images under other names, each with banks of its own."""
    inspector, loaded = flawscope.Inspector(recipe), flawscope.Recipe.load(recipe)
    for number in range(1, RECIPES):
        flawscope.enroll([each.png for each in loaded.references], f"part {number}").save(recipe.with_stem(str(number)))
    with serving(recipe.parent) as server, Client(server.address) as client, ThreadPoolExecutor(4) as pool:
        served = partial(client.inspect, recipe=recipe.stem)
        times = in_turns({"embedded": timer(inspector.inspect), "served": timer(served)}, good, 4)
        yield "One gRPC client, over embedded", f"{np.median(times['served']) - np.median(times['embedded']):+.1f} ms"
        many = [*good] * 3
        works = (lambda: list(map(inspector.inspect, many)), lambda: list(pool.map(served, many)))
        alone, together = np.mean([list(map(seconds, works)) for _ in range(3)], axis=0)
        yield "Four gRPC clients, of embedded throughput", f"{alone / together:.0%}"
        for number in range(1, RECIPES):
            client.inspect(good[number % len(good)], str(number))
        yield f"Memory serving {RECIPES} recipes", f"{server.gigabytes():.2f} GB"


def many_good_images(recipe: Path, good: Sequence[Path], references: Sequence[Path]) -> Rows:
    """Where a sample has fewer, they are its good images turned a little."""

    def turned(number: int) -> object:
        image = cv2.imread(os.fspath(references[number % len(references)]))[..., ::-1]
        move = cv2.getRotationMatrix2D(np.divide(image.shape[1::-1], 2).tolist(), 0.25 * (number // len(references)), 1)
        return cv2.warpAffine(image, move, image.shape[1::-1], borderMode=cv2.BORDER_REFLECT)

    recipes = {"few": recipe, "many": flawscope.enroll(map(turned, range(200)))}  # type: ignore[arg-type]
    times = in_turns({name: timer(flawscope.Inspector(x).inspect) for name, x in recipes.items()}, good, 3)  # type: ignore[arg-type]
    yield f"200 good images, over {SHOTS}", f"{np.median(times['many']) / np.median(times['few']):.2f}×"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=("command", "host", "changes", "grpc", "images"))
    args = parser.parse_args()
    warnings.simplefilter("ignore", flawscope.EnrolmentWarning)
    (category,) = find_categories(args.folder)
    references, tests = category.split(16)
    good, scratch = [each.image for each in tests if not each.defective][:20], Path(tempfile.mkdtemp())
    flawscope.enroll(references[:SHOTS], category.name).save(recipe := scratch / "part.recipe")
    parts = {
        "command": command_line(recipe, good),
        "host": outside_the_engines(recipe, good),
        "changes": changes(scratch, references, tests),
        "grpc": over_grpc(recipe, good),
        "images": many_good_images(recipe, good, references),
    }
    for name, figure in (row for part, rows in parts.items() if args.only in (None, part) for row in rows):
        print(f"| {name} | {figure} |", flush=True)
    shutil.rmtree(scratch)
