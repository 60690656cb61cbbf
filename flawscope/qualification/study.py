"""An attribute study of one revision: its errors on labelled parts, held against limits."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from flawscope import defaults
from flawscope.errors import RecipeError
from flawscope.evaluation.datasets import Sample, trial_samples
from flawscope.evaluation.rates import Rate
from flawscope.io.images import read_pages
from flawscope.progress import track
from flawscope.qualification import detection
from flawscope.qualification.detection import DrawnFlaws
from flawscope.recipes.effects import Errors, Examiner, Judged
from flawscope.recipes.recipe import Recipe

_MARGINAL = {"escapes": 0.05, "false rejects": 0.1}  # AIAG's


@dataclass(frozen=True)
class Figure:
    name: str
    rate: Rate
    limit: float
    confidence: float

    @property
    def met(self) -> bool:
        """By the count. With no such parts nothing is measured, and nothing is missed."""
        return self.rate.errors <= self.limit * self.rate.parts + 1e-9

    @property
    def more_parts(self) -> int:
        return self.rate.more_parts(self.limit, self.confidence)

    @property
    def aiag(self) -> str:
        acceptable = defaults.MAX_ESCAPES if self.name == "escapes" else defaults.MAX_FALSE_REJECTS
        share = self.rate.share - 1e-9
        return "acceptable" if share <= acceptable else "marginal" if share <= _MARGINAL[self.name] else "unacceptable"

    def __str__(self) -> str:
        kind = "defective" if self.name == "escapes" else "good"
        claim = f"a rate within {self.limit:.1%} at {self.confidence:.0%} confidence"
        if not self.rate.parts:
            return f"Not measured: there are no {kind} parts. Showing {claim} takes {self.more_parts}, with no error."
        told = f"{self.rate.with_bounds(self.confidence)}, {'within' if self.met else 'over'} the limit."
        if self.more_parts:
            return f"{told} Showing {claim} takes {self.more_parts} more {kind} parts, with no error."
        return f"{told} This shows {claim}."


@dataclass(frozen=True)
class Qualification:
    escapes: Figure
    false_rejects: Figure
    parts: tuple[tuple[Sample, Judged], ...]  # those that count
    left_out: tuple[str, ...]  # why each of the others does not
    errors: int  # how many of those could not be inspected
    drawn: DrawnFlaws | None
    folder: Path | None
    examiner: Examiner = field(repr=False, compare=False)

    @property
    def met(self) -> bool:
        return self.escapes.met and self.false_rejects.met

    @property
    def mistakes(self) -> list[tuple[Sample, Judged]]:
        """The escapes first."""
        wrong = [(sample, judged) for sample, judged in self.parts if (judged.verdict == "pass") == sample.defective]
        return sorted(wrong, key=lambda pair: not pair[0].defective)

    @property
    def outcome(self) -> str:
        measured = [each for each in (self.escapes, self.false_rejects) if each.rate.parts]
        if not self.met:
            return "Misses its limits"
        if len(measured) < 2:
            return f"Not qualified: {'only ' + measured[0].name + ' are' if measured else 'no real part is'} measured"
        return "Within its limits" + (", on too few parts to prove it" * any(each.more_parts for each in measured))


def qualify(
    recipe: Recipe | str | os.PathLike[str],
    folder: str | os.PathLike[str] | None = None,
    *,
    max_escapes: float = defaults.MAX_ESCAPES,
    max_false_rejects: float = defaults.MAX_FALSE_REJECTS,
    confidence: float = defaults.CONFIDENCE,
    runtime: str | None = None,
    precision: str | None = None,
) -> Qualification:
    """Measure a recipe on the `good` and `bad` parts in `folder`, and on drawn flaws. It changes nothing.

    An image that the recipe has learned from is judged by a model without it.
    """
    for name, share in (
        ("max_escapes", max_escapes),
        ("max_false_rejects", max_false_rejects),
        ("confidence", confidence),
    ):
        if not 1e-5 <= share < 1:
            raise RecipeError(f"{name} is {share}. Give a share above 0 and below 1: 0.05 is 5%.")
    samples = trial_samples(Path(folder)) if folder else []
    examiner = Examiner.of(recipe if isinstance(recipe, Recipe) else Recipe.load(recipe), runtime, precision)
    parts, left_out, broken, seen = [], [], [], dict[str, Path]()
    for sample in track(samples, "Inspecting"):
        if (judged := examiner.unseen(sample.image)) is None:
            left_out.append(f"{sample.image}: the recipe has learned from it, and it cannot be left out.")
        elif judged.error and (sample.defective or not judged.digest):  # That would count a broken file as a catch.
            broken.append(f"{sample.image}: {judged.error}")
        elif (twin := seen.setdefault(judged.digest, sample.image)) != sample.image:
            left_out.append(f"{sample.image}: it is the same image as {twin}.")
        else:
            parts.append((sample, judged))
    errors = Errors.of((sample.defective, judged.verdict == "pass") for sample, judged in parts)
    unseen = [x.image for x, judged in parts if judged.verdict == "pass" and not (x.defective or judged.own)]
    chosen = unseen[:: max(1, len(unseen) // detection.PARTS)][: detection.PARTS]
    good = [part for path in chosen for part in examiner.parts(read_pages(path, path.name)[0], path.name)[:1]]
    return Qualification(
        Figure("escapes", errors.escapes, max_escapes, confidence),
        Figure("false rejects", errors.false_rejects, max_false_rejects, confidence),
        tuple(parts),
        (*broken, *left_out),
        len(broken),
        detection.study(examiner, good),
        Path(folder) if folder else None,
        examiner,
    )
