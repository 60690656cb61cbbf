"""How good the outlines are: mean IoU of the map's plain cut and of the delivered mask, and median ratios of length.

A defective part that passes has an IoU of zero, and no length.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np

import flawscope
from flawscope.arrays import Array
from flawscope.evaluation.datasets import Category, find_categories
from flawscope.evaluation.metrics import overlap
from flawscope.io.images import read_pages
from flawscope.stages import drawn_flaws, regions

SPOTS, SPOT_PX = 10, 19


def length_ratio(result: flawscope.Result, truth: Array) -> float:
    """Of the largest true defect: the length of the found one that covers most of it, over its own."""
    largest = max(regions.measure(truth, truth, None), key=lambda each: each.area)
    left, top, right, bottom = largest.box
    own = np.zeros_like(truth)
    own[top:bottom, left:right] = (truth & result.mask)[top:bottom, left:right]
    found = max(result.defects, key=lambda x: own[x.box[1] : x.box[3], x.box[0] : x.box[2]].sum())
    return found.length / largest.length if own.any() else np.nan


def figures(category: Category, shots: int) -> list[float]:
    references, tests = category.split(shots)
    inspector = flawscope.Inspector(flawscope.enroll(references, category.name))
    plain, delivered, ratios, drawn = [], [], [], []
    for sample in (each for each in tests if each.masks):
        result = inspector.inspect(sample.image)
        if (truth := sample.truth(result.mask.shape)) is not None and truth.any():
            cut = regions.to_mask(
                regions.relief(result.anomaly_map, result.review_threshold), (result.height, result.width)
            )
            plain.append(overlap(cut, truth) * bool(result.defects))
            delivered.append(overlap(result.mask, truth))
            ratios += [length_ratio(result, truth)] if result.defects else []
    for seed, sample in enumerate([each for each in tests if not each.defective][:SPOTS]):
        image = inspector.calibration.metadata.preprocessed(read_pages(sample.image, category.name)[0])
        barrier = image.barrier(inspector.engines)
        at_xy = drawn_flaws.place_on_part(barrier, barrier >= 0, np.random.default_rng(seed))
        result = inspector.inspect(spotted := drawn_flaws.spot(image.frame, at_xy, SPOT_PX, 0.6))
        drawn += [length_ratio(result, np.atleast_3d(spotted != image.frame).any(axis=2))] if result.defects else []
    return list(map(float, (100 * np.mean(plain), 100 * np.mean(delivered), np.nanmedian(ratios), np.nanmedian(drawn))))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--shots", type=int, default=16)
    args = parser.parse_args()
    warnings.simplefilter("ignore", flawscope.EnrolmentWarning)
    print("| category | IoU of the map | delivered | length, found over true | of a drawn spot |\n" + "|---" * 5 + "|")
    for category in (each for folder in args.folders for each in find_categories(folder) if each.good):
        print(f"| {category.name} |", " | ".join(f"{x:.2f}" for x in figures(category, args.shots)), "|", flush=True)
