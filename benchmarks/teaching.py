"""Errors on the other test images, before and after teaching up to three missed defects and three false rejects."""

import argparse
import warnings
from pathlib import Path

import numpy as np

import flawscope
from flawscope.evaluation.datasets import find_categories

LESSONS = 3

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--shots", type=int, default=4)
    parser.add_argument("--seed", type=int, default=0, help="chooses the mistakes")
    args = parser.parse_args()
    warnings.simplefilter("ignore", flawscope.EnrolmentWarning)
    print("| | taught: good, defective | lessons that hold | false rejects | escapes |\n" + "|---" * 5 + "|")
    for category in (each for folder in args.folders for each in find_categories(folder)):
        references, tests = category.split(args.shots)
        recipe = flawscope.enroll(references, category.name, networks={"sam": "none"})
        flawed, inspector = np.array([sample.defective for sample in tests]), flawscope.Inspector(recipe)
        before = np.array([inspector.inspect(sample.image).verdict == "pass" for sample in tests]) == flawed
        rng = np.random.default_rng(args.seed)
        good, missed = (rng.permutation(np.flatnonzero(before & side))[:LESSONS] for side in (~flawed, flawed))
        if len(good) or len(missed):
            lessons = {"good": [tests[i].image for i in good], "defective": [tests[i].image for i in missed]}
            inspector = flawscope.Inspector(flawscope.teach(recipe, **lessons).recipe)  # type: ignore[arg-type]
        after = np.array([inspector.inspect(sample.image).verdict == "pass" for sample in tests]) == flawed
        other = ~np.isin(np.arange(len(tests)), [*good, *missed])
        cells = [f"{before[x].sum()} → {after[x].sum()} of {x.sum()}" for x in (other & ~flawed, other & flawed)]
        held = f"{len(good)}, {len(missed)} | {np.sum(~after[~other])}"
        print(f"| {category.name} | {held} | {' | '.join(cells)} |", flush=True)
