"""What a change does to a recipe, on images that were left out. A model's verdict on its own images says nothing."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from flawscope.arrays import Array
from flawscope.calibration.artifact import Calibration, LeftOut
from flawscope.calibration.references import digest_of
from flawscope.errors import ImageError
from flawscope.evaluation.datasets import Sample
from flawscope.evaluation.rates import Rate
from flawscope.inference import pipeline
from flawscope.inference.states import Finding
from flawscope.inspector import Inspector
from flawscope.io.images import read_pages
from flawscope.progress import track
from flawscope.recipes.conclusions import concluded
from flawscope.recipes.recipe import Lesson, Recipe, Reference
from flawscope.runtimes import feature_cache
from flawscope.runtimes.engine import Engines
from flawscope.stages import pockets, verdict
from flawscope.stages.verdict import REVIEW

_RATES = (0, 0.02, 0.05, 0.1, 0.2)


@dataclass(frozen=True)
class Judged:
    verdict: str  # or "error"
    score: float | None
    reasons: tuple[str, ...] = ()
    own: bool = False  # whether the recipe holds the image, which was then judged by a model without it
    error: str = ""
    review: float = REVIEW  # the threshold
    digest: str = ""  # of a file's pixels, if it could be read


@dataclass(frozen=True)
class Examiner:
    """Verdicts with no outlines, which is quicker, and on single parts too where the recipe is for trays."""

    recipe: Recipe
    inspector: Inspector
    _scores: dict[str, dict[str, float]] = field(default_factory=dict)

    @classmethod
    def of(cls, recipe: Recipe, runtime: str | None = None, precision: str | None = None) -> "Examiner":
        return cls(recipe, Inspector(recipe, runtime=runtime, precision=precision))

    @property
    def review(self) -> float:
        return self.inspector.calibration.metadata.thresholds.review

    @cached_property
    def left_out(self) -> dict[str, LeftOut]:
        """By the digest of the file, and of the pixels."""
        found = self.inspector.calibration.metadata.conclusions
        return {key: each for each in (found.left_out if found else ()) for key in (each.sha256, each.digest)}

    @cached_property
    def for_parts(self) -> Calibration:
        return self.inspector.calibration.for_parts()

    def parts(self, page: Array, name: str) -> list[Array]:
        boxes = self.inspector.calibration.metadata.pockets(page.shape, name).values()
        return [pockets.cut(page, box) for box in boxes] or [page]

    @cached_property
    def engines(self) -> Engines:
        """For images that the revision before or after this one meets too."""
        return feature_cache.caching(self.inspector.target)

    def finding(self, part: Array, name: str, engines: Engines | None = None) -> Finding:
        return pipeline.scored([part], name, self.for_parts, engines or self.inspector.engines)[0]

    def scores(self, image: Reference) -> dict[str, float]:
        if image.sha256 not in self._scores:
            self._scores[image.sha256] = self.finding(image.pixels(), "it", self.engines).scores
        return self._scores[image.sha256]

    def as_it_is(self, image: Reference) -> Judged:
        """By the whole model, whether or not that has learned from it."""
        try:
            return self._judged([self.scores(image)])
        except ImageError as error:
            return Judged("error", None, error=str(error))

    def unseen(self, image: Reference | Path) -> Judged | None:
        """None for one of the recipe's images that cannot be left out."""
        if isinstance(image, Reference):
            if (own := self.left_out.get(image.sha256)) is None:
                return self.as_it_is(image)
            return self._judged([own.scores], own=True) if own.scores else None
        digest = ""
        try:
            pages = read_pages(image, image.name)
            digest = "".join(map(digest_of, pages))
            judged = self._unseen_pages(pages, image.name)
        except ImageError as error:
            judged = Judged("error", None, error=str(error))
        return judged and replace(judged, digest=digest)

    def _unseen_pages(self, pages: list[Array], name: str) -> Judged | None:
        parts = [part for page in pages for part in self.parts(page, name)]
        known = [self.left_out.get(digest_of(part)) for part in parts]
        if not any(known):
            findings = pipeline.scored(pages, name, self.inspector.calibration, self.engines)
            return self._judged([each.scores for each in findings])
        scores = [(each or self.finding(part, name)).scores for each, part in zip(known, parts, strict=True)]
        return self._judged(scores, own=True) if all(scores) else None

    def _judged(self, parts: Sequence[dict[str, float]], own: bool = False) -> Judged:
        worst = {check: max(each.get(check, 0) for each in parts) for scores in parts for check in scores}
        score = max(worst.values())
        reasons = verdict.reasons(worst, self.review)
        return Judged(verdict.decide(score, self.review), score, reasons, own, review=self.review)


@dataclass(frozen=True)
class Change:
    """How one image fares."""

    name: str
    role: str  # "enrolled", "good" or "defective"
    before: Judged
    after: Judged
    new: bool = False  # a lesson that was taught just now, and is not left out: it is in no count
    apart: bool = False  # one of the folder that was given to check on
    image: Reference | Path | None = field(default=None, repr=False, compare=False)

    @property
    def was_right(self) -> bool:
        return is_right(self.before, self.role)

    @property
    def is_right(self) -> bool:
        return is_right(self.after, self.role)


@dataclass(frozen=True)
class Errors:
    false_rejects: Rate
    escapes: Rate

    @classmethod
    def of(cls, parts: Iterable[tuple[bool, bool]]) -> "Errors":
        """From whether each is defective, and whether it passed."""
        defective, passed = np.array(list(parts), bool).reshape(-1, 2).T
        return cls(Rate.of(~passed[~defective]), Rate.of(passed[defective]))


@dataclass(frozen=True)
class Proposal:
    recipe: Recipe  # the new revision, which is not yet saved
    changes: tuple[Change, ...]
    conflicts: tuple[str, ...]  # why each image that it lacks was refused
    examiner: Examiner = field(repr=False, compare=False)

    @property
    def threshold(self) -> float:
        return self.examiner.review

    def left_out(self, *, apart: bool = False) -> list[Change]:
        return [each for each in self.changes if not each.new and each.apart == apart]

    def errors(self, *, apart: bool = False) -> tuple[Errors, Errors]:
        """Before and after: on the recipe's images, each left out in turn, or on those that were kept `apart`."""
        counted = self.left_out(apart=apart)
        before = Errors.of((each.role == "defective", each.before.verdict == "pass") for each in counted)
        return before, Errors.of((each.role == "defective", each.after.verdict == "pass") for each in counted)

    def at(self, threshold: float) -> Errors:
        """What the new revision would do with another threshold, on the recipe's images."""
        scores = ((each.role, each.after.score) for each in self.left_out())
        return Errors.of((role == "defective", score is not None and score < threshold) for role, score in scores)

    def trade_off(self) -> dict[float, Errors]:
        """By threshold: its own, and those that lie just past each of the errors that are worth weighing."""
        scores = {
            flawed: sorted(
                x.after.score for x in self.left_out() if x.after.score and (x.role == "defective") == flawed
            )
            for flawed in (False, True)
        }
        good, bad = scores[False][::-1], scores[True]
        above = {np.ceil(100 * good[int(rate * len(good))] + 1e-6) / 100 for rate in _RATES if good}
        below = {np.floor(100 * bad[int(rate * len(bad))]) / 100 for rate in _RATES if bad}
        return {float(each): self.at(each) for each in sorted({self.threshold, *above, *below})}


def role_of(image: Reference) -> str:
    return ("defective" if image.defective else "good") if isinstance(image, Lesson) else "enrolled"


def is_right(judged: Judged, role: str) -> bool:
    return (judged.verdict == "pass") != (role == "defective")


def propose(
    before: Examiner,
    after: Examiner,
    check: Sequence[Sample] = (),
    lessons: Sequence[Change] = (),
    conflicts: Sequence[str] = (),
) -> Proposal:
    """Lessons that were chosen for being mistakes are no sample of the parts, so they are not counted."""
    held = (
        *(each for each in after.recipe.references if each.ruling != "defective"),
        *(each for each in (*after.recipe.lessons, *before.recipe.lessons) if each.sample),
    )
    images: list[tuple[Reference | Path, str, str]] = [(x, x.name, role_of(x)) for x in dict.fromkeys(held)]
    images += [(each.image, str(each.image), "defective" if each.defective else "good") for each in check]
    changes = list(lessons)
    for image, name, role in track(images, "Comparing"):
        if (was := before.unseen(image)) and (now := after.unseen(image)):
            changes.append(Change(name, role, was, now, apart=isinstance(image, Path), image=image))
    return Proposal(concluded(after.recipe, after.inspector.target), tuple(changes), tuple(conflicts), after)
