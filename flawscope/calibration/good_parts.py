"""Fitting a recipe that has good images: the memory bank, each check, and their thresholds."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np

from flawscope.calibration import augment, fallback, leave_one_out, survey, suspects, thresholds
from flawscope.calibration.artifact import Calibration, Conclusions, LeftOut
from flawscope.calibration.augment import Clusters
from flawscope.calibration.leave_one_out import DEFECTIVE, GOOD, Case, GoodParts, Scores
from flawscope.calibration.lessons import Lessons
from flawscope.calibration.references import Images, Stored
from flawscope.checks import CHECKS, SURFACE, TAUGHT
from flawscope.checks.taught import Taught
from flawscope.inference.coarse import Scorer
from flawscope.recipes.recipe import Settings
from flawscope.runtimes.target import Target
from flawscope.stages import exposure, verdict
from flawscope.stages.verdict import Thresholds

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
    scorer = scorer.fitted_with(checks=replace(good, rare=rare).fitted_checks(trial.examples))
    rate, lone = settings.false_reject_rate, good.distinct == 1

    def placed_by(found: Scores) -> Thresholds:
        own = thresholds.of(thresholds.levels(found, usual, parts[usual], rate), found, verdict.GOOD_IMAGES)
        if lone:
            rough = fallback.roughness(images, variation, scorer)
            return fallback.raised(own, fallback.generated(rough, images, rate, target))
        return own

    if scorer.preset.zoom:
        found = found.with_check(SURFACE, thresholds.zoomed(found, lambda: trial.cases(enrolled), usual, parts[usual]))
    lessons = Lessons.of(stored, images, variation, scorer, placed := placed_by(found))
    good = replace(good, defective=lessons.all())
    examples = replace(good, rare=rare).examples(trial.examples)
    if taught := Taught.fit(examples) if TAUGHT in good.checks else None:
        checks = scorer.fitted.checks | {TAUGHT: taught}
        scorer = scorer.fitted_with(checks={name: checks[name] for name in CHECKS if name in checks})
        scored = leave_one_out.scores(trial.cases(enrolled, replace(good, checks=(SURFACE, TAUGHT), rare=rare)))
        placed = placed_by(found := found.with_check(TAUGHT, replace(found, of=scored.of)))
    raw = _scored(lessons.cases(scorer, examples), found)
    placed = thresholds.into_gap(placed, list(raw.values()))
    if guide and _alike(placed, guide.metadata.thresholds):
        placed = replace(guide.metadata.thresholds, review=verdict.REVIEW)

    raw |= {} if lone else found.of[GOOD]
    if any(zone.sensitivity != 1 for zone in settings.zones):
        cases = chain(trial.cases(enrolled, good), lessons.cases(scorer, examples))
        raw = _scored(
            (replace(x, scorer=replace(x.scorer, zones=settings.zones)) for x in cases if x.index in raw), found
        )
    left_out = [
        LeftOut(
            image.sha256,
            digest,
            placed.scores(raw.get(i, {})),
            bool(i < count and odd[i]),
            lessons.learned_xy(i, taught),
        )
        for i, (image, digest) in enumerate(zip((*stored.good, *stored.defective), stored.digests, strict=True))
    ]
    sampled = [each.score for each, lesson in zip(left_out[count:], stored.defective, strict=True) if lesson.sample]
    if settings.escape_rate and sampled:
        placed = replace(placed, review=thresholds.for_escapes(sampled, settings.escape_rate))
    conclusions = Conclusions(
        parts=len(set(seen.parts)),
        fixtured=fixtured,
        variation=variation,
        exposure=exposure.limits_of([seen.exposures[i] for i in usual]),
        good_scores=() if lone else tuple(left_out[i].score for i in usual),
        left_out=tuple(left_out),
    )
    clusters = {name: each.clusters for name, each in vars(banks).items() if each}
    return Fit(scorer, placed, conclusions, clusters)


def _scored(cases: Iterable[Case], like: Scores) -> dict[int, dict[str, float]]:
    """The raw scores of the recipe's own images, by number."""
    own = (each for each in cases if each.role in (GOOD, DEFECTIVE))
    found = leave_one_out.scores(own, like.early_exit, like.zoom_gain).of
    return {i: row for rows in found.values() for i, row in rows.items()}


def _alike(ours: Thresholds, theirs: Thresholds) -> bool:
    same_checks = ours.levels.keys() == theirs.levels.keys()
    return same_checks and abs(ours.levels[SURFACE] / theirs.levels[SURFACE] - 1) < _ROUNDING
