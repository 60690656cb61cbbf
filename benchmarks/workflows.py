"""The time of tuning, qualifying, zones and trays, at a usual size and at ten times it.

python benchmarks/workflows.py DATA/screw
"""

import argparse
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from timing import forget_features, seconds
from tuning import spread_out, write_trial

import flawscope
from flawscope.arrays import Array
from flawscope.evaluation.datasets import Sample, find_categories
from flawscope.io.images import read_pages

LABELLED, ZONES, POCKETS = 12, 4, 4
CORNERS = ((0, 0), (1, 0), (1, 1), (0, 1))


def inspecting(recipe: flawscope.Recipe, frame: Array, rounds: int) -> str:
    inspect = partial(flawscope.Inspector(recipe).inspect, frame)
    return f"{1000 * np.median([seconds(inspect) for _ in range(rounds)]):.0f} ms"


def rows(recipe: flawscope.Recipe, tests: Sequence[Sample], scale: int, trial: Path) -> Iterator[tuple[str, str]]:
    part = read_pages(recipe.references[0].png, "")[0]
    yield "Inspecting a good part", inspecting(recipe, part, 9)
    width, height = part.shape[1] / (scale * ZONES), part.shape[0]
    strips = [
        flawscope.Zone(name=f"strip {i}", points=tuple((width * (i + x), height * y) for x, y in CORNERS))
        for i in range(scale * ZONES)
    ]
    yield f"With {len(strips)} zones", inspecting(flawscope.change(recipe, zones=strips).recipe, part, 9)
    tray = np.vstack([np.hstack([part] * POCKETS)] * scale)
    trays = flawscope.change(recipe, tray=f"{POCKETS}x{scale}").recipe
    yield f"A tray of {scale * POCKETS} such parts", inspecting(trays, tray, 1)
    write_trial(labelled := spread_out(tests, scale * LABELLED // 2), trial, masks=False)
    for work in (flawscope.qualify, flawscope.tune):
        forget_features()
        yield f"`{work.__name__}` on {len(labelled)} images", f"{seconds(work, recipe, trial):.0f} s"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    warnings.simplefilter("ignore", flawscope.EnrolmentWarning)
    (category,) = find_categories(parser.parse_args().folder)
    references, tests = category.split(16)
    enrolled = flawscope.enroll(references, category.name)
    for scale in (1, 10):
        with tempfile.TemporaryDirectory() as scratch:
            for name, figure in rows(enrolled, tests, scale, Path(scratch)):
                print(f"| {name} | {figure} |", flush=True)
