"""Fits the scores of good generated parts for recipes with too few good images: `verdict.GENERATED_SCORES`."""

import argparse
import warnings

import numpy as np

import flawscope
from flawscope.generated import specimen
from flawscope.stages.verdict import MIN_PARTS

FIRST_PRODUCT = 900_000  # past every product that training or INT8 calibration sees


def log_scores(shots: int, products: int, preset: str) -> list[float]:
    scores = []
    for product in range(FIRST_PRODUCT, FIRST_PRODUCT + products):
        recipe = flawscope.enroll([specimen(product, serial).image for serial in range(shots)], preset=preset)
        inspector = flawscope.Inspector(recipe)
        reject = inspector.calibration.facts.thresholds.reject
        scores += [inspector.inspect(specimen(product, 100 + serial).image).score * reject for serial in range(3)]
    return np.log(scores).tolist()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--products", type=int, default=24)
    parser.add_argument("--preset", default="fast")
    args = parser.parse_args()
    warnings.simplefilter("ignore", flawscope.EnrolmentWarning)
    for shots in range(1, MIN_PARTS):
        logs = log_scores(shots, args.products, args.preset)
        print(f"{shots} good: median {np.exp(np.mean(logs)):.3f}, spread of the logarithm {np.std(logs):.3f}")
