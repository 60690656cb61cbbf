"""Trays of four parts, one of them defective, beside the same parts inspected singly."""

import argparse
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import flawscope
from flawscope.arrays import Array
from flawscope.evaluation.datasets import find_categories
from flawscope.io.images import read_pages

POCKETS = ("A1", "A2", "B1", "B2")


def tray(paths: Sequence[Path]) -> Array:
    parts = [read_pages(path, path.name)[0] for path in paths]
    return np.vstack([np.hstack(parts[:2]), np.hstack(parts[2:])])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    args = parser.parse_args()
    warnings.simplefilter("ignore", flawscope.EnrolmentWarning)
    print(
        "| | missed singly | trays that pass | the pocket is not named | good pockets that fail |\n" + "|---" * 5 + "|"
    )
    for category in (each for folder in args.folders for each in find_categories(folder)):
        references, tests = category.split(16)
        good, flawed = ([each.image for each in tests if each.defective == side] for side in (False, True))
        plain = {"name": category.name, "networks": {"sam": "none"}}
        single = flawscope.Inspector(flawscope.enroll(references, **plain))  # type: ignore[arg-type]
        enrolled = [tray(references[start : start + 4]) for start in range(0, 16, 4)]
        trays, rows = flawscope.Inspector(flawscope.enroll(enrolled, tray="2x2", **plain)), []  # type: ignore[arg-type]
        for i, image in enumerate(flawed):
            parts = [image if n == i % 4 else good[(4 * i + n) % len(good)] for n in range(4)]
            result, own = trays.inspect(tray(parts)), POCKETS[i % 4]
            failed = {zone.name for zone in result.zones if zone.verdict != "pass"}
            rows.append(
                [single.inspect(image).verdict == "pass", not failed, own not in failed, len(failed - {own}) / 3]
            )
        print(f"| {category.name} |", " | ".join(f"{100 * x:.1f}" for x in np.mean(rows, axis=0)), "|", flush=True)
