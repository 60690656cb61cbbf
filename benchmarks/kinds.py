"""How often the `kind` that users see is the kind that the data set gives the defect.

Of each defective image, the found defect that overlaps the true mask most is judged. All of the product's
descriptions compete, and chance is picking one of them blindly.
"""

import argparse
import re
import warnings
from pathlib import Path

import numpy as np

import flawscope
from flawscope.evaluation.datasets import Category, find_categories

# Model-written: a word of a data set's folder name, and the descriptions that count as right for it.
MEANINGS = {
    "broken": "broken|chip",
    "break": "broken|chip",
    "contamination": "contamination|foreign",
    "crack": "crack",
    "imprint": "print",
    "poke": "hole|puncture",
    "hole": "hole",
    "scratch": "scratch",
    "squeeze": "squeez|deform|dent",
    "manipulated": "tip|deform",
    "thread": "thread",
    "fray": "worn",
    "uneven": "worn",
}


def scorer(category: Category, shots: int) -> list[tuple[bool, float]]:
    """For each defect that was found and has a known kind: whether it is named rightly, and the chance of that."""
    references, tests = category.split(shots)
    known = [(sample, right) for sample in tests for word, right in MEANINGS.items() if word in (sample.kind or "")]
    if not known:
        return []
    inspector = flawscope.Inspector(flawscope.enroll(references, category.name))
    offered, judged = inspector.calibration.metadata.descriptions, []
    for sample, right in known:
        result = inspector.inspect(sample.image)
        truth = sample.truth(result.mask.shape)
        if truth is None or not (hits := truth & result.mask).any():
            continue
        found = max(result.defects, key=lambda d: hits[d.box[1] : d.box[3], d.box[0] : d.box[2]].sum())
        chance = sum(bool(re.search(right, text)) for text in offered) / len(offered)
        judged.append((bool(re.search(right, found.kind or "")), chance))
    return judged


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--shots", type=int, default=4)
    args = parser.parse_args()
    warnings.simplefilter("ignore", flawscope.EnrolmentWarning)
    table = {category.name: scorer(category, args.shots) for category in find_categories(args.folder)}
    table["all"] = [pair for judged in table.values() for pair in judged]
    print("| category | defects | right | chance |\n|---|---|---|---|")
    for name, judged in table.items():
        if judged:
            print(f"| {name} | {len(judged)} | {' | '.join(f'{100 * share:.0f}' for share in np.mean(judged, 0))} |")
