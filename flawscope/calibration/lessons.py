"""The defective parts that the user labelled: what is learned from each, and how each fares when it is left out."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from flawscope.arrays import Array
from flawscope.calibration import leave_one_out
from flawscope.calibration.leave_one_out import DEFECTIVE, Case
from flawscope.calibration.references import Images, Stored
from flawscope.checks import SURFACE, TAUGHT
from flawscope.checks.interface import Example, Examples
from flawscope.checks.taught import Taught
from flawscope.inference.coarse import NOTHING, Scorer, encode_frame
from flawscope.io.images import read_pages
from flawscope.progress import track
from flawscope.recipes.recipe import Lesson
from flawscope.stages import augmentations, copies, tiles
from flawscope.stages.augmentations import Variation
from flawscope.stages.verdict import Thresholds

_TILES = 160  # that the lessons' views come to
_FOLDS = 5


@dataclass(frozen=True)
class Lessons:
    """By their numbers among the images."""

    images: Images
    examples: dict[int, list[Example]]  # one for each view; none for a lesson that has nothing to teach
    parts: Array  # photographs of one part share a number

    @classmethod
    def of(cls, stored: Stored, images: Images, variation: Variation, scorer: Scorer, placed: Thresholds) -> "Lessons":
        """`scorer` and `placed` are those of the good parts alone."""
        numbered = dict(enumerate(stored.defective, len(stored.good)))
        each = _TILES // max(1, sum(images[index].tiling.count for index in numbered))
        views = range(np.clip(each, 2, scorer.preset.views // 2))
        examples, thumbnails = {}, []
        for index, lesson in track(list(numbered.items()), "Learning defects"):
            case = Case(index, DEFECTIVE, images[index], images.encoded(index), scorer)
            scores = placed.scores(leave_one_out.scores([case]).of[DEFECTIVE][index])
            # A part that is wrong as a whole has no one place to learn. Its oddest patch may be any sound feature.
            whole = lesson.mask is None and scores[SURFACE] < 1 <= max(scores.values())
            examples[index] = [] if whole else [_example(images, index, lesson, n, variation, scorer) for n in views]
            thumbnails.append(copies.thumbnail(images[index].pixels))
        return cls(images, examples, np.array(copies.group_copies(thumbnails) if thumbnails else []))

    def all(self) -> list[Example]:
        return [example for views in self.examples.values() for example in views]

    def cases(self, scorer: Scorer, good: Examples) -> Iterator[Case]:
        """Each against a taught check that was fitted on the other folds."""
        folds, taught = dict(zip(self.examples, self.parts % _FOLDS, strict=True)), TAUGHT in scorer.fitted.checks
        for fold in track(sorted(set(folds.values())), "Leaving defects out"):
            others = [x for index, views in self.examples.items() if folds[index] != fold for x in views]
            checks = scorer.fitted.checks | {TAUGHT: taught and Taught.fit(replace(good, defective=others))}
            without = scorer.fitted_with(checks={name: check for name, check in checks.items() if check})
            for index in (index for index in folds if folds[index] == fold):
                yield Case(index, DEFECTIVE, self.images[index], self.images.encoded(index), without)

    def learned_xy(self, index: int, taught: Taught | None) -> tuple[tuple[float, float], ...]:
        views = self.examples.get(index)
        return tuple(map(tuple, taught.learned_xy(views[0]).tolist())) if taught and views else ()


def _example(images: Images, index: int, lesson: Lesson, view: int, variation: Variation, scorer: Scorer) -> Example:
    image, place = images.view(index, view, variation), None
    if lesson.mask:
        mask = tiles.resize_map(read_pages(lesson.mask, lesson.name)[0], images[index].pixels.shape)
        moved = augmentations.view(mask, view, variation, index).astype(np.float32)
        place = tiles.resize_map(moved, image.tiling.grid_hw) > 0
        if not place.any():  # The view has moved the defect out of the frame.
            return _example(images, index, lesson if view else replace(lesson, mask=None), 0, variation, scorer)
    assert scorer.fitted.memory
    frame = encode_frame(image, images.scorer, NOTHING) if view else images.encoded(index)
    return Example.of(scorer.matched(frame.described, scorer.fitted.memory), 0, place, lesson.kind)
