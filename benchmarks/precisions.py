"""Each precision against FP32, on labelled folders. Each is calibrated as it is in use."""

import argparse
import warnings
from pathlib import Path

import numpy as np

import flawscope
from flawscope.evaluation.datasets import find_categories
from flawscope.export.parity import Comparison

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--shots", type=int, default=4)
    parser.add_argument("--precisions", nargs="+", default=["int8", "fp16"])
    parser.add_argument("--network", action="append", default=[], metavar="ROLE=SOURCE")
    args = parser.parse_args()
    warnings.simplefilter("ignore", flawscope.EnrolmentWarning)
    found = {precision: Comparison() for precision in args.precisions}
    for category in (each for each in find_categories(args.folder) if each.good):
        references, tests = category.split(args.shots)
        networks = dict(pair.split("=", 1) for pair in args.network)
        recipe = flawscope.enroll(references, category.name, networks=networks, precision="fp32")
        results = {}
        for precision in ("fp32", *found):
            inspector = flawscope.Inspector(recipe, precision=precision)
            results[precision] = [inspector.inspect(sample.image) for sample in tests]
        masks = [
            (sample.truth(result.mask.shape), result.mask)
            for sample, result in zip(tests, results["fp32"], strict=True)
        ]
        truths = [mask & False if truth is None else truth for truth, mask in masks]
        for precision, comparison in found.items():
            comparison.add_product(results[precision], results["fp32"], truths)
            pairs = list(zip(results[precision], results["fp32"], strict=True))
            changed = sum(ours.verdict != wide.verdict for ours, wide in pairs)
            flipped = sum((ours.verdict == "pass") != (wide.verdict == "pass") for ours, wide in pairs)
            moves = [100 * (ours.score / wide.score - 1) for ours, wide in pairs]
            print(
                f"{category.name}, {precision}: of {len(tests)} verdicts {changed} differ, {flipped} across pass;",
                f"scores move by {np.mean(moves):+.2f}% ± {np.std(moves):.2f}",
                flush=True,
            )
    print("| precision | map error | mask IoU | same verdicts | image AUROC | pixel AP |\n" + "|---" * 6 + "|")
    for precision, comparison in found.items():
        row = comparison.agreement("", precision)
        shares = " | ".join(f"{value:.1f}" for value in (row.map_error, row.mask_iou, row.same_verdicts))
        print(f"| {precision} | {shares} | {row.image_auroc_change:+.2f} | {row.pixel_ap_change:+.2f} |")
