"""What SAM adds: the mean IoU of the delivered masks, against the same maps cut by each plain threshold rule.

A defective part that passes counts zero. Each category weighs the same. The rule is chosen with hindsight.
"""

import argparse
import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

import flawscope
from flawscope.arrays import Array
from flawscope.evaluation.datasets import Category, find_categories
from flawscope.evaluation.metrics import overlap
from flawscope.stages import regions

LEVELS = np.arange(0.2, 0.9, 0.05).round(2).tolist()
SAM = "SAM"


def cuts(result: flawscope.Result) -> Iterator[tuple[str, Array]]:
    size_hw, anomaly_map = (result.height, result.width), result.anomaly_map
    whole = cv2.resize(anomaly_map, size_hw[::-1])
    for level in LEVELS:
        yield f"a score of {level}", whole > level
        yield f"{level} of the image's peak", whole > level * anomaly_map.max()
        relief = regions.relief(anomaly_map, result.review_threshold, level)
        yield f"{level} of the way up to each region's peak", regions.to_mask(relief, size_hw, level)


def mean_overlaps(category: Category, shots: int) -> dict[str, float]:
    references, tests = category.split(shots)
    with_sam = flawscope.Inspector(flawscope.enroll(references, category.name))
    without = flawscope.Inspector(flawscope.enroll(references, category.name, networks={"sam": "none"}))
    totals: dict[str, float] = defaultdict(float)
    defective = [sample for sample in tests if sample.masks]
    for sample in defective:
        result = without.inspect(sample.image)
        truth = sample.truth(result.mask.shape)
        if result.verdict != "pass" and truth is not None:
            for rule, mask in (*cuts(result), (SAM, with_sam.inspect(sample.image).mask)):
                totals[rule] += 100 * overlap(mask, truth) / len(defective)
    return totals


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--shots", type=int, default=4)
    args = parser.parse_args()
    warnings.simplefilter("ignore", flawscope.EnrolmentWarning)
    table = {each.name: mean_overlaps(each, args.shots) for each in find_categories(args.folder) if each.good}
    rules = {rule for row in table.values() for rule in row} - {SAM}
    best = max(sorted(rules), key=lambda rule: sum(row[rule] for row in table.values()))
    table["mean"] = {rule: float(np.mean([row[rule] for row in table.values()])) for rule in (best, SAM)}
    print(f"| category | the map, cut at {best} | with SAM |\n|---|---|---|")
    for name, row in table.items():
        print(f"| {name} | {row[best]:.1f} | {row[SAM]:.1f} |")
