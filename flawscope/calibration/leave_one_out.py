"""Good parts sent through the stages of a live image, and the gate and thresholds that follow from their scores."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from flawscope.arrays import Array
from flawscope.calibration.augment import GoodParts
from flawscope.inference import refine
from flawscope.inference.coarse import CoarseMap, Preprocessed, Scorer, coarse_map, find_boxes
from flawscope.progress import track
from flawscope.stages import screening, verdict, zoom

_FOLDS = 16  # With more distinct parts than this, several are left out together.


@dataclass(frozen=True)
class Trial:
    """Both looks at a good part. The second is taken in any case, since the gate is not yet known."""

    look: CoarseMap
    closer: refine.RefinedMaps
    working: Preprocessed  # without its pixels


@dataclass(frozen=True)
class Scores:
    first: Array
    second: Array
    objected: Array  # bool: the expert asked for the second look
    gain: float
    patches: int  # of a frame
    fine: bool = False  # whether flaws smaller than a patch matter

    def final(self, gate: float) -> Array:
        return np.where((self.first >= gate) | self.objected, self.second, self.first)


@dataclass(frozen=True)
class LeaveOneOut:
    """What leaving each good part out has shown. Each array has an entry for every good image."""

    parts: Array  # near-copies share a number
    odd: Array  # bool: unlike the rest, and so not remembered
    used: Array  # bool: it has a say in the thresholds
    scores: Scores | None = None  # with fewer than two parts

    @property
    def count(self) -> int:
        """Of the distinct parts that have a say."""
        return len(np.unique(self.parts[self.used]))

    def final(self, levels: verdict.Thresholds) -> Array:
        """On the users' scale."""
        raw = self.scores.final(levels.gate * levels.reject) if self.scores else np.zeros(len(self.parts))
        return raw / levels.reject


def of_good_parts(images: Sequence[Preprocessed], good: GoodParts | None, taught: Array, scorer: Scorer) -> LeaveOneOut:
    """`taught` is a bool for each image."""
    if good is None or not good.parts.any():
        return LeaveOneOut(np.zeros(len(images), int), np.zeros(len(images), bool), np.ones(len(images), bool))
    parts, found = good.parts, scores(left_out(images, good, scorer), scorer)
    odd = np.isin(parts, np.setdiff1d(verdict.outliers(by_part(found.second, parts).tolist()), parts[taught]))
    # Lessons were chosen for their high scores, so they say little of the usual part.
    without_lessons = LeaveOneOut(parts, odd, ~odd & ~taught, found)
    return without_lessons if without_lessons.count >= verdict.MIN_PARTS else replace(without_lessons, used=~odd)


def trial(image: Preprocessed, scorer: Scorer) -> Trial:
    boxes = find_boxes(image, scorer)
    look = replace(coarse_map(image, boxes, scorer), kinds=None)
    closer = refine.refined_maps(image, refine.regions_of(look, scorer.preset), boxes, scorer)
    return Trial(look, closer, replace(image, frame=np.zeros(0)))


def left_out(images: Sequence[Preprocessed], good: GoodParts, scorer: Scorer) -> list[Trial]:
    """Each image against a model that holds neither it nor a near-copy. That takes two distinct parts."""
    found: dict[int, Trial] = {}
    folds = good.parts % _FOLDS
    for fold in track(range(folds.max() + 1), "Leaving each out"):
        others = replace(scorer, fitted=good.taught(scorer.fitted, folds == fold))
        found |= {i: trial(images[i], others) for i in np.flatnonzero(folds == fold).tolist()}
    return [found[i] for i in range(len(images))]


def _zoom_gain(trials: Sequence[Trial]) -> float:
    ratios = [
        verdict.image_score(zoom.under(refine.appearance(each.look), box)) / max(verdict.image_score(heat), 1e-9)
        for each in trials
        for box, heat in each.closer
    ]
    return float(np.median(ratios or [1]))


def scores(trials: Sequence[Trial], scorer: Scorer, gain: float | None = None) -> Scores:
    """Without a `gain` for the second look, it is fitted to these."""
    gain = _zoom_gain(trials) if gain is None else gain
    second = [refine.combined(each.look, each.closer, gain, each.working, scorer) for each in trials]
    return Scores(
        first=np.array([each.look.score for each in trials]),
        second=np.array([verdict.image_score(heat) for heat in second]),
        objected=np.array([refine.expert_objects(each.look, scorer.preset) for each in trials]),
        gain=gain,
        patches=math.prod(trials[0].working.tiling.grid_hw),
        fine=screening.is_fine(trials[0].working.least_cells),
    )


def final_score(image: Preprocessed, thresholds: verdict.Thresholds, scorer: Scorer) -> float:
    """Raw, as a live image would get it."""
    found = scores([trial(image, scorer)], scorer, thresholds.zoom_gain)
    return found.final(thresholds.gate * thresholds.reject).item()


def by_part(values: Array, parts: Array) -> Array:
    """One mean for each part, so that near-copies count once."""
    index = np.unique(parts, return_inverse=True)[1]
    return np.bincount(index, values) / np.bincount(index)


def thresholds(found: Scores, parts: Array, used: Array, false_reject_rate: float, source: str) -> verdict.Thresholds:
    suspicious = verdict.FINE_SUSPICIOUS if found.fine else verdict.SUSPICIOUS
    gate = verdict.bound(by_part(found.first[used], parts[used]), suspicious, found.patches)
    review = verdict.bound(by_part(found.final(gate)[used], parts[used]), false_reject_rate, found.patches)
    return verdict.levels(gate, review, found.gain, source)
