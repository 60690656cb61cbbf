"""How small and how faint a flaw a recipe catches: spots are drawn onto good parts that it has not learned from."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from flawscope.arrays import Array
from flawscope.calibration.artifact import Calibration
from flawscope.errors import ImageError
from flawscope.inference import pipeline
from flawscope.inference.states import Finding
from flawscope.progress import track
from flawscope.recipes.effects import Examiner
from flawscope.stages import drawn_flaws, foreground, frames
from flawscope.stages.geometry import far_apart

CONTRASTS = (0.15, 0.3, 0.6)  # of the way to black, or to white on a dark part
PARTS, _PLACES = 3, 6  # and on each
_SIZES = (1 / 4, 3 / 8, 1 / 2, 3 / 4, 1, 2, 4)  # patches


@dataclass(frozen=True)
class Place:
    part: int  # its index among the parts
    at_xy: tuple[float, float]  # px
    zone: str | None
    least: tuple[int | None, ...]  # for each contrast: the diameter in px from which spots are caught, if any is


@dataclass(frozen=True)
class DrawnFlaws:
    sizes: tuple[int, ...]  # px
    places: tuple[Place, ...]
    parts: tuple[Array, ...] = field(repr=False)  # uint8

    def caught(self, size: int, contrast: float) -> int:
        """At how many places."""
        leasts = (place.least[CONTRASTS.index(contrast)] for place in self.places)
        return sum(least is not None and least <= size for least in leasts)

    def everywhere(self, contrast: float) -> int | None:
        """The least size that is caught at every place."""
        return next((size for size in self.sizes if self.caught(size, contrast) == len(self.places)), None)


def study(examiner: Examiner, unseen: Sequence[Array]) -> DrawnFlaws | None:
    """`unseen` are single good parts. With none that passes, some enrolled ones are left out of a second model."""
    calibration, engines = examiner.for_parts, examiner.inspector.engines

    def finding(frame: Array) -> Finding | None:
        try:
            return pipeline.scored([frame], "it", calibration, engines)[0]
        except ImageError:
            return None

    def passing(parts: Sequence[Array]) -> list[tuple[Array, Finding]]:
        return [(x, found) for x in parts if (found := finding(x)) and not found.reasons][:PARTS]

    # The parts are made 8-bit before they are drawn on.
    calibration = _for_8_bit(calibration)
    if not (parts := passing([frames.scaled(x, examiner.for_parts.metadata.camera) for x in unseen])):
        if (second := _without_some(examiner)) is None:
            return None
        calibration = _for_8_bit(second[0])
        parts = passing([frames.scaled(x, second[0].metadata.camera) for x in second[1]])
    if not parts:
        return None
    image = calibration.metadata.preprocessed(parts[0][0])
    patch_px = image.size_hw[1] / image.tiling.grid_hw[1]
    sizes, places = sorted({max(2, round(size * patch_px)) for size in _SIZES}), []
    spread = [(i, *each) for i, (frame, found) in enumerate(parts) for each in _places(frame, found, calibration, i)]
    for number, at_xy, zone in track(spread, "Drawing flaws"):
        frame, least = parts[number][0], list[int | None]()
        for contrast in CONTRASTS:
            # From the largest down, until one is missed. What is caught when fainter is taken to be caught.
            smallest = next(filter(None, reversed(least)), None)
            for size in reversed([each for each in sizes if smallest is None or each < smallest]):
                if not _is_caught(finding(drawn_flaws.spot(frame, at_xy, size, contrast)), at_xy, size, patch_px):
                    break
                smallest = size
            least.append(smallest)
        x, y = (at_xy * frame.shape[1::-1]).tolist()
        places.append(Place(number, (x, y), zone, tuple(least)))
    return DrawnFlaws(tuple(sizes), tuple(places), tuple(frame for frame, _ in parts))


def _for_8_bit(calibration: Calibration) -> Calibration:
    camera = replace(calibration.metadata.camera, narrow=False)
    return replace(calibration, metadata=calibration.metadata.model_copy(update={"camera": camera}))


def _without_some(examiner: Examiner) -> tuple[Calibration, list[Array]] | None:
    """A model without a few typical good images, under the recipe's own thresholds; and those images."""
    recipe, metadata = examiner.recipe, examiner.for_parts.metadata
    scored = [(own.score, x) for x in recipe.references if (own := examiner.left_out.get(x.sha256)) and own.scores]
    passed = [image for score, image in sorted(scored, key=lambda pair: pair[0]) if score < examiner.review]
    if len(passed) < 3 or metadata.conclusions is None:
        return None
    count = min(PARTS, len(passed) // 3)
    chosen = {passed[(i + 1) * len(passed) // (count + 1)].sha256 for i in range(count)}
    pose = metadata.conclusions.variation
    same = {"fixtured": metadata.conclusions.fixtured} | {
        x: False for x in ("rotates", "flips") if not getattr(pose, x)
    }
    rest = tuple(each for each in recipe.references if each.sha256 not in chosen)
    smaller = replace(recipe, settings=recipe.settings.model_copy(update=same), references=rest)
    second = Examiner.of(smaller, metadata.target.runtime, metadata.target.precision).for_parts
    if second.metadata.thresholds.levels.keys() == metadata.thresholds.levels.keys():
        second = replace(second, metadata=second.metadata.model_copy(update={"thresholds": metadata.thresholds}))
    return second, list({x.sha256: x.pixels() for x in recipe.references if x.sha256 in chosen}.values())


def _places(frame: Array, found: Finding, calibration: Calibration, seed: int) -> list[tuple[Array, str | None]]:
    """In fractions of the frame, spread over the part and off what is ignored; each with its zone."""
    image, areas = calibration.metadata.preprocessed(frame), calibration.areas(found.pose)
    barrier = image.barrier(calibration.metadata.target.engine)
    (part,) = foreground.silhouettes([barrier]) or [np.ones(barrier.shape, bool)]
    counted = ~areas.hidden(barrier.shape)
    inside = cv2.erode((part & counted).view(np.uint8), np.ones((3, 3), np.uint8), borderValue=(0,)) > 0
    cells = np.random.default_rng(seed).permutation(np.argwhere(inside if inside.any() else counted))
    some, labels = cells[: 8 * _PLACES], areas.labels(barrier.shape)  # Of all of them, the farthest are its corners.
    names = [None, *(zone.name for zone in areas.zones)]
    return [(((at + 0.5) / barrier.shape)[::-1], names[labels[*at]]) for at in some[far_apart(some, _PLACES)]]


def _is_caught(found: Finding | None, at_xy: Array, size: float, patch_px: float) -> bool:
    """The part must fail, and for that spot."""
    if found is None or not found.reasons:
        return False
    heat = found.anomaly_map
    peak_xy = (np.array(np.unravel_index(heat.argmax(), heat.shape)) + 0.5)[::-1] / heat.shape[::-1]
    return bool(np.linalg.norm((peak_xy - at_xy) * found.size_hw[::-1]) <= size / 2 + 2 * patch_px)
