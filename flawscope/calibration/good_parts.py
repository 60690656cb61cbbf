"""Fitting a recipe that has good images: the memory bank, each check, and their thresholds."""

from dataclasses import dataclass, field, replace

import numpy as np

from flawscope.arrays import Array
from flawscope.calibration import augment, fallback, leave_one_out, survey, suspects, thresholds
from flawscope.calibration.artifact import Calibration, Conclusions, Outlier
from flawscope.calibration.augment import Clusters
from flawscope.calibration.leave_one_out import GOOD, GoodParts, Scores
from flawscope.calibration.references import Images, Stored
from flawscope.checks import CHECKS, SURFACE, TAUGHT
from flawscope.checks.interface import Example
from flawscope.inference.coarse import NOTHING, Scorer, encode_frame
from flawscope.inference.features import matched
from flawscope.io.images import read_pages
from flawscope.recipes.recipe import Lesson, Settings
from flawscope.runtimes.target import Target
from flawscope.stages import augmentations, exposure, tiles, verdict
from flawscope.stages.augmentations import Variation
from flawscope.stages.memory_bank import MemoryBank
from flawscope.stages.verdict import Thresholds

_LESSON_VIEWS = 32  # that the defective lessons share
_ROUNDING = 0.05  # Two engines' thresholds that differ by less are taken to be the same.


@dataclass(frozen=True)
class Fit:
    scorer: Scorer
    thresholds: Thresholds
    conclusions: Conclusions | None = None
    clusters: dict[str, Clusters] = field(default_factory=dict)


def fit(stored: Stored, images: Images, settings: Settings, target: Target, guide: Calibration | None) -> Fit:
    told, count = guide.metadata.conclusions if guide else None, len(stored.good)
    images = images.at(guide.metadata.preset.side_patches if guide else survey.resolution(images, stored.enrolled))
    seen = survey.Survey.of(images, stored.enrolled)
    variation = told.variation if told else survey.variation(images, seen, settings.rotates, settings.flips)
    fixtured = told.fixtured if told else settings.fixtured
    if fixtured is None:
        fixtured = not (settings.rotates or settings.flips) and survey.is_fixtured(images, seen)
    banks = augment.banks(images, stored.enrolled, count, variation, guide.clusters if guide else {})
    parts = np.append(seen.parts, seen.parts.max() + 1 + np.arange(count - stored.enrolled))
    good = GoodParts(
        images, banks, parts, stored.enrolled, fixtured, [name for name in CHECKS if name not in settings.checks_off]
    )
    good = replace(good, pose=variation if settings.rotates or settings.flips else None)
    enrolled = np.arange(count) < stored.enrolled
    known = np.isin([each.sha256 for each in stored.good], [each.sha256 for each in told.suspects]) if told else None
    odd, trial, found = suspects.sort_out(good, enrolled, np.array(stored.vouched), known)

    usual, scorer = np.flatnonzero(trial.usual).tolist(), images.scorer.fitted_with(**banks.without(odd))
    plain = banks.whole.bank(~trial.usual)
    rare = [good.example(i, plain) for i in np.flatnonzero(~trial.usual & ~odd)]
    assert scorer.fitted.memory
    views = range(np.clip(_LESSON_VIEWS // max(1, len(stored.defective)), 1, scorer.preset.views // 2))
    defective = [
        _defect(images, count + i, lesson, view, variation, scorer.fitted.memory)
        for i, lesson in enumerate(stored.defective)
        for view in views
    ]
    trial.good = replace(good, rare=rare, defective=defective)
    scorer = scorer.fitted_with(checks=trial.good.fitted_checks(trial.examples))
    if TAUGHT in scorer.fitted.checks:
        found = found.with_check(TAUGHT, leave_one_out.scores(trial.cases(enrolled)))
    trial.good = replace(good, defective=defective)
    if scorer.preset.zoom:
        found = found.with_check(SURFACE, thresholds.zoomed(found, lambda: trial.cases(enrolled), usual, parts[usual]))

    rate, lone = settings.false_reject_rate, good.distinct == 1
    levels = thresholds.levels(found, usual, parts[usual], rate)
    placed = thresholds.of(levels, found, verdict.GOOD_IMAGES)
    if lone:
        placed = fallback.raised(
            placed, fallback.generated(fallback.roughness(images, variation, scorer), images, rate, target)
        )
    if guide and _alike(placed, guide.metadata.thresholds):
        placed = guide.metadata.thresholds
    conclusions = Conclusions(
        parts=len(set(seen.parts)),
        fixtured=fixtured,
        variation=variation,
        exposure=exposure.limits_of([seen.exposures[i] for i in usual]),
        good_scores=() if lone else tuple(max(placed.scores(found.of[GOOD][i]).values()) for i in usual),
        suspects=_outliers(stored, np.flatnonzero(odd), found, placed),
    )
    clusters = {name: each.clusters for name, each in vars(banks).items() if each}
    return Fit(scorer, placed, conclusions, clusters)


def _defect(images: Images, index: int, lesson: Lesson, view: int, variation: Variation, bank: MemoryBank) -> Example:
    image, place = images.view(index, view, variation), None
    if lesson.mask:
        mask = tiles.resize_map(read_pages(lesson.mask, lesson.name)[0], images[index].pixels.shape)
        moved = augmentations.view(mask, view, variation, index).astype(np.float32)
        place = tiles.resize_map(moved, image.tiling.grid_hw) > 0
        if not place.any():  # The view has moved the defect out of the frame.
            return _defect(images, index, lesson if view else replace(lesson, mask=None), 0, variation, bank)
    features = matched(encode_frame(image, images.scorer, NOTHING).described, bank, images.scorer.fitted.ignored)
    return Example.of(features, 0, place, lesson.kind)


def _alike(ours: Thresholds, theirs: Thresholds) -> bool:
    same_checks = ours.levels.keys() == theirs.levels.keys()
    return same_checks and abs(ours.levels[SURFACE] / theirs.levels[SURFACE] - 1) < _ROUNDING


def _outliers(stored: Stored, indices: Array, found: Scores, placed: Thresholds) -> tuple[Outlier, ...]:
    outliers = []
    for i in indices.tolist():
        scores = placed.scores(found.of[GOOD][i])
        worst = max(scores, key=scores.__getitem__)
        outliers.append(Outlier(stored.good[i].sha256, scores[worst], verdict.reasons(scores) or (worst,)))
    return tuple(sorted(outliers, key=lambda each: -each.score))
