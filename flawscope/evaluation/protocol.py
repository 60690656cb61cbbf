"""Enrolling each category from its first good images, and scoring the rest."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from flawscope import defaults
from flawscope.batch import inspect_files
from flawscope.errors import DatasetError, EnrolmentWarning
from flawscope.evaluation.datasets import Category, Sample, find_categories
from flawscope.evaluation.metrics import PixelTally, overlap, ranking
from flawscope.evaluation.rates import Rate
from flawscope.inspector import Inspector
from flawscope.recipes.enrolment import enroll
from flawscope.recipes.recipe import Recipe

FIGURES = (
    *("image_auroc", "image_ap", "image_f1_max", "pixel_auroc", "pixel_ap", "pixel_f1_max", "pixel_aupro"),
    *("mask_iou", "false_rejects", "escapes"),
)


@dataclass(frozen=True)
class Evaluation:
    category: str
    shots: int
    figures: dict[str, float]  # those of FIGURES that the labels allow, in per cent
    good_scores: tuple[float, ...]
    defective_scores: tuple[float, ...]
    review_threshold: float
    notes: tuple[str, ...]
    errors: tuple[str, ...]  # of the images that could not be inspected, which no figure counts

    @property
    def false_rejects(self) -> Rate:
        return Rate.of(np.array(self.good_scores) >= self.review_threshold)

    @property
    def escapes(self) -> Rate:
        return Rate.of(np.array(self.defective_scores) < self.review_threshold)


def evaluate(
    folder: str | os.PathLike[str],
    shots: int = defaults.SHOTS,
    *,
    recipe: Recipe | None = None,
    runtime: str | None = None,
    precision: str | None = None,
    **enroll_options: Any,
) -> list[Evaluation]:
    """One evaluation for each category. With `recipe`, that is scored and nothing is enrolled."""
    if shots < 0:
        raise DatasetError(f"shots is {shots}. Give the number of good images to enroll, or 0 for none.")
    evaluations = []
    categories = find_categories(Path(folder))
    for category in categories:
        if recipe is None and shots and not category.good and len(categories) > 1:
            warnings.warn(f"{category.name} has no good images, and is skipped.", EnrolmentWarning, stacklevel=2)
            continue
        references, tests = category.split(0 if recipe else shots)
        if recipe is None and shots and not references:
            raise DatasetError(f"{category.name} has no good images to enroll. Add some, or use --shots 0.")
        with warnings.catch_warnings(action="ignore", category=EnrolmentWarning):
            used = recipe or enroll(references, category.name, runtime=runtime, precision=precision, **enroll_options)
        evaluations.append(score(category, tests, used, Inspector(used, runtime=runtime, precision=precision)))
    return evaluations


def score(category: Category, tests: Sequence[Sample], recipe: Recipe, inspector: Inspector) -> Evaluation:
    scored: list[tuple[bool, float, bool]] = []
    pixels, overlaps, errors = PixelTally(), [], []
    outcomes = inspect_files(inspector, [sample.image for sample in tests], category.name)
    for sample, outcome in zip(tests, outcomes, strict=True):
        if (result := outcome.result) is None:
            errors.append(outcome.line["error"])
            continue
        scored.append((sample.defective, result.score, result.verdict == "pass"))
        truth = sample.truth(result.mask.shape) if sample.defective else np.zeros_like(result.mask)
        if truth is not None:
            pixels.add(result.anomaly_map, truth)
        if truth is not None and sample.defective:
            overlaps.append(overlap(result.mask, truth))
    if not scored:
        raise DatasetError(" ".join([f"{category.name} has no test image that could be inspected.", *errors[:1]]))
    defective, scores, passed = (np.array(column) for column in zip(*scored, strict=True))
    figures = {f"image_{name}": value for name, value in ranking(defective, scores).items()}
    figures |= {f"pixel_{name}": value for name, value in pixels.figures().items()}
    shares = {"mask_iou": overlaps, "false_rejects": ~passed[~defective], "escapes": passed[defective]}
    figures |= {name: 100 * float(np.mean(values)) for name, values in shares.items() if len(values)}
    notes = list(recipe.notes)
    if overlaps and (unmasked := defective.sum() - len(overlaps)):
        notes.append(f"{unmasked} of {defective.sum()} defective images have no mask; pixel figures leave them out.")
    return Evaluation(
        category=category.name,
        shots=len(recipe.references),
        figures=figures,
        good_scores=tuple(scores[~defective].tolist()),
        defective_scores=tuple(scores[defective].tolist()),
        review_threshold=inspector.calibration.metadata.thresholds.review,
        notes=tuple(notes),
        errors=tuple(errors),
    )


def mean_figures(evaluations: Sequence[Evaluation]) -> dict[str, float]:
    """Each figure's mean over the categories that have it."""
    columns = {name: [each.figures[name] for each in evaluations if name in each.figures] for name in FIGURES}
    return {name: float(np.mean(values)) for name, values in columns.items() if values}
