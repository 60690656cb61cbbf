"""Errors before and after tuning. A recipe is tuned on every second test image, and measured on the others.

python benchmarks/tuning.py DATA
python benchmarks/tuning.py DATA --labels 3 10          at most so many good images and so many defective ones
python benchmarks/tuning.py DATA/screw --unlabelled     with each kind of defect left out of the tuning in turn
"""

import argparse
import shutil
import tempfile
import time
import warnings
from collections.abc import Sequence
from pathlib import Path

import feature_cache
import numpy as np

import flawscope
from flawscope.arrays import Array
from flawscope.evaluation.datasets import Category, Sample, find_categories
from flawscope.recipes.effects import Examiner


def write_trial(samples: Sequence[Sample], trial: Path, *, masks: bool) -> None:
    for i, sample in enumerate(samples):
        copies = {f"bad/{sample.kind}" if sample.defective else "good": sample.image}
        for folder, source in (copies | ({"masks": sample.masks[0]} if masks and sample.masks else {})).items():
            (trial / folder).mkdir(parents=True, exist_ok=True)
            shutil.copy(source, trial / folder / f"{i}{source.suffix}")


def tuned(recipe: flawscope.Recipe, samples: Sequence[Sample], *, masks: bool) -> Examiner:
    with tempfile.TemporaryDirectory() as scratch:
        write_trial(samples, Path(scratch), masks=masks)
        return flawscope.tune(recipe, scratch).examiner


def scores(examiner: Examiner, samples: Sequence[Sample]) -> Array:
    """As shares of the threshold. An error does not pass."""
    judged = (examiner.unseen(sample.image) for sample in samples)
    return np.array([x.score / x.review if x and x.score is not None else np.inf for x in judged])


def spread_out(samples: Sequence[Sample], count: int) -> list[Sample]:
    sides = ([each for each in samples if each.defective == side] for side in (False, True))
    return [x[int((i + 0.5) * len(x) / n)] for x in sides for n in [min(count, len(x))] for i in range(n)]


def by_labels(category: Category, recipe: flawscope.Recipe, args: argparse.Namespace) -> list[float]:
    tests = category.split(args.shots)[1]
    trial, rest, row = tests[::2], tests[1::2], list[float]()
    defective = np.array([each.defective for each in rest])
    for count in (0, *args.labels):
        start = time.perf_counter()
        examiner = tuned(recipe, spread_out(trial, count), masks=args.masks) if count else Examiner.of(recipe)
        seconds, passed = time.perf_counter() - start, scores(examiner, rest) < 1
        row += [100 * np.mean(~passed[~defective]), 100 * np.mean(passed[defective])]
    return [*row, seconds]


def unlabelled(category: Category, recipe: flawscope.Recipe, args: argparse.Namespace) -> list[float]:
    """The escapes of each kind where it had no label, and the untuned recipe's at the same false-reject rate."""
    tests = category.split(args.shots)[1]
    trial, good = tests[::2], [each for each in tests[1::2] if not each.defective]
    untuned, rows = Examiner.of(recipe), []
    ranked = np.sort(scores(untuned, good))[::-1]
    for kind in sorted({each.kind for each in tests if each.kind}):
        own = [each for each in tests if each.kind == kind]
        examiner = tuned(recipe, [each for each in trial if each.kind != kind], masks=args.masks)
        # Each gets the lowest threshold that rejects as many good parts as the tuned one does.
        theirs = np.sort(scores(examiner, good))[::-1]
        rejected = int(np.sum(theirs >= 1))
        found = (scores(untuned, own) <= ranked[rejected], scores(examiner, own) <= theirs[rejected])
        rows.append([100 * rejected / len(good), *(100 * np.mean(each) for each in found)])
        print_row(f"{category.name}, {kind} ({len(own)})", rows[-1])
    return list(np.mean(rows, axis=0))


def print_row(label: str, figures: Sequence[float]) -> None:
    print(f"| {label} | {' | '.join(f'{each:.1f}' for each in figures)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--shots", type=int, default=16)
    parser.add_argument("--labels", type=int, nargs="+", default=[10**6], help="by default, all")
    parser.add_argument("--masks", action="store_true", help="give the defects' masks too")
    parser.add_argument("--unlabelled", action="store_true")
    parser.add_argument("--features", type=Path, help="a folder to keep the encoder's answers in")
    args = parser.parse_args()
    warnings.simplefilter("ignore", flawscope.EnrolmentWarning)
    if args.features:
        feature_cache.install(args.features)
    headings = ["false rejects", "escapes, untuned", "escapes, tuned"]
    if not args.unlabelled:
        headings = [f"{n} labels: {name}" for n in (0, *args.labels) for name in ("false rejects", "escapes")] + ["s"]
    print(f"| | {' | '.join(headings)} |\n" + "|---" * (1 + len(headings)) + "|")
    table = []
    for category in (each for folder in args.folders for each in find_categories(folder) if each.good):
        recipe = flawscope.enroll(category.split(args.shots)[0], category.name, networks={"sam": "none"})
        table.append((unlabelled if args.unlabelled else by_labels)(category, recipe, args))
        print_row(category.name, table[-1])
    print_row("**mean**", np.mean(table, axis=0))
