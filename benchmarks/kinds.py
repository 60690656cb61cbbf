"""How often a defect's best-matching description is the kind that the data set gives it.

Each category's kinds are its folder names, and only those compete. The defect is the true mask, so that this measures
naming and not finding. Chance is guessing evenly; the commonest kind is what a constant answer would get.
"""

import argparse
import warnings
from collections import Counter
from pathlib import Path

import cv2
import numpy as np

import flawscope
from flawscope.evaluation.datasets import Category, find_categories
from flawscope.images import read_pages
from flawscope.scoring import Working, raw_map


def accuracy(category: Category, kinds: list[str]) -> float:
    said = [kind.replace("_", " ") for kind in kinds]
    inspector = flawscope.Inspector(flawscope.enroll([], category.name, descriptions=said))
    calibration, right = inspector.calibration, []
    facts = calibration.facts
    # A description that was dropped as a near-duplicate cannot be the answer.
    offered = [
        (kind, facts.descriptions.index(text))
        for kind, text in zip(kinds, said, strict=True)
        if text in facts.descriptions
    ]
    for sample in category.tests:
        frame = read_pages(sample.image, sample.image.name)[0]
        if (truth := sample.truth(frame.shape[:2])) is None:
            continue
        working = Working.of(frame, facts.camera, facts.preset.side_patches, facts.patch_px)
        _, matches = raw_map(working, np.zeros((0, 4)), calibration.knowledge, facts.preset, inspector.engines)
        assert matches is not None
        pooled = np.tensordot(
            cv2.resize(truth.astype(np.float32), matches.shape[1::-1], interpolation=cv2.INTER_AREA), matches
        )
        right.append(max(offered, key=lambda pair: pooled[pair[1]])[0] == sample.kind)
    return 100 * float(np.mean(right))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    warnings.simplefilter("ignore", flawscope.EnrolmentWarning)
    print("| category | kinds | right | chance | commonest kind |\n|---|---|---|---|---|")
    for category in (each for folder in parser.parse_args().folders for each in find_categories(folder)):
        counts = Counter(sample.kind for sample in category.tests if sample.kind)
        figures = (accuracy(category, list(counts)), 100 / len(counts), 100 * max(counts.values()) / counts.total())
        print(f"| {category.name} | {len(counts)} | {' | '.join(f'{figure:.0f}' for figure in figures)} |", flush=True)
