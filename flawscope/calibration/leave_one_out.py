"""Good parts sent through the live pipeline, each against a model that has never seen it."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from flawscope.arrays import Array
from flawscope.calibration.augment import Banks
from flawscope.calibration.references import Images
from flawscope.checks import CHECKS, SURFACE
from flawscope.checks.interface import Check, Example, Examples
from flawscope.checks.surface import Surface
from flawscope.inference import refine, scoring
from flawscope.inference.coarse import EncodedFrame, Scorer, coarse_maps
from flawscope.inference.preprocess import Preprocessed
from flawscope.inference.states import Suspicious
from flawscope.progress import track
from flawscope.stages import augmentations, drawn_flaws, verdict, zoom
from flawscope.stages.augmentations import Variation
from flawscope.stages.memory_bank import MemoryBank

_FOLDS, _FOLDS_OF_MANY = 16, 8  # With more distinct parts than the first, several are left out together.
_EXAMPLES, _EXAMPLE_PATCHES, _RESIDUALS = 128, 200_000, 16384  # that checks are fitted on, at most
_FLAW_PATCHES, _FLAW_CONTRAST = 1.5, 0.5
_POSES = 3
_NEVER = 2.0**20  # a level that no raw score reaches

GOOD, DEFECTIVE = "good", "defective"
PROBED, DISTURBED, FLAWED = "probed", "disturbed", "flawed"  # These are numbered by turn.


@dataclass(frozen=True)
class Case:
    index: int
    role: str
    image: Preprocessed
    frame: EncodedFrame
    scorer: Scorer


@dataclass(frozen=True)
class Scores:
    """Raw, by role, image and check."""

    of: dict[str, dict[int, dict[str, float]]]
    early_exit: float = math.inf
    zoom_gain: float = 1

    def column(self, check: str, indices: Iterable[int] | None = None, role: str = GOOD) -> Array:
        rows = self.of.get(role, {})
        return np.array([rows[i].get(check, 0) for i in (rows if indices is None else indices)])

    def with_check(self, check: str, later: "Scores") -> "Scores":
        """These, with one check's scores from a `later` run."""
        of = {
            role: {i: row | {check: later.of[role][i][check]} for i, row in rows.items()}
            for role, rows in self.of.items()
        }
        return replace(later, of=of)


def scores(cases: Iterable[Case], early_exit: float = math.inf, zoom_gain: float = 1) -> Scores:
    """`early_exit` is a raw score."""
    thresholds = verdict.Thresholds(dict.fromkeys(CHECKS, _NEVER * verdict.REVIEW), "", early_exit / _NEVER, zoom_gain)
    found: dict[str, dict[int, dict[str, float]]] = {}
    for case in cases:
        finding = scoring.first_look(case.image, case.frame, case.scorer, thresholds)
        if isinstance(finding, Suspicious):
            finding = scoring.second_look(finding, case.image, case.scorer, thresholds)
        found.setdefault(case.role, {})[case.index] = {name: _NEVER * score for name, score in finding.scores.items()}
    return Scores(found, early_exit, zoom_gain)


def zoom_gain(cases: Iterable[Case]) -> float:
    """What brings the refined maps of good parts to the level of their coarse ones."""
    ratios = []
    for case in (each for each in cases if each.role == GOOD):
        look = coarse_maps(case.image, case.frame, case.scorer)
        regions = refine.regions_of(look, case.scorer.preset)
        for box, heat in refine.refined_maps(case.image, regions, case.frame.boxes, look.weights, case.scorer):
            ratios.append(verdict.image_score(zoom.under(look.surface, box)) / max(verdict.image_score(heat), 1e-9))
        if len(ratios) >= 2 * _FOLDS:
            break
    return float(np.median(ratios or [1]))


def probes(images: Images, index: int, turn: int, scorer: Scorer, pose: Variation | None) -> Iterator[Case]:
    """The image as it is, as a line may disturb it, and with a plain flaw. `turn` says in what way."""
    image, described = images[index], images.encoded(index).described

    def disturbed() -> Array:
        if pose and turn >= augmentations.DISTURBANCES:
            return augmentations.view(image.frame, 1, replace(pose, light=1), index + turn)
        return augmentations.disturbed(image.frame, turn)

    def flawed() -> Array:
        counted, rng = described.counted, np.random.default_rng(turn)
        size = max(_FLAW_PATCHES * image.size_hw[1] / image.tiling.grid_hw[1], scorer.preset.min_defect_px or 0)
        return drawn_flaws.spot(
            image.frame, drawn_flaws.place_on_part(described.barrier, counted, rng), size, _FLAW_CONTRAST
        )

    makers: dict[str, Callable[[], Array]] = {
        DISTURBED: disturbed,
        FLAWED: flawed,
    }
    yield Case(turn, PROBED, image, images.encoded(index), scorer)
    for role, make in makers.items():
        probe = replace(image, read=make)
        yield Case(turn, role, probe, images.remembered((role, index, turn), probe), scorer)


@dataclass(frozen=True)
class GoodParts:
    """Each array has an entry for every good image."""

    images: Images
    banks: Banks
    parts: Array  # photographs of one part share a number
    enrolled: int  # The first so many. The others are lessons.
    fixtured: bool
    checks: Collection[str]  # those that are not switched off
    pose: Variation | None = None  # if the user allows one that the images may not show
    rare: Sequence[Example] = ()
    defective: Sequence[Example] = ()

    def example(self, index: int, bank: MemoryBank) -> Example:
        features = self.images.scorer.matched(self.images.encoded(index).described, bank)
        return Example.of(features, _RESIDUALS // min(self.enrolled, self.most_examples))

    @property
    def distinct(self) -> int:
        return len(set(self.parts[: self.enrolled]))

    @property
    def most_examples(self) -> int:
        return int(np.clip(_EXAMPLE_PATCHES // math.prod(self.images[0].tiling.grid_hw), 4, _EXAMPLES))

    def examples(self, usual: dict[int, Example]) -> Examples:
        return Examples(list(usual.values()), self.rare, self.defective, self.fixtured, self.distinct)

    def fitted_checks(self, usual: dict[int, Example]) -> dict[str, Check]:
        examples = self.examples(usual)
        return {name: check for name in self.checks if (check := CHECKS[name].fit(examples))}


@dataclass
class LeaveOneOut:
    """`usual` is a bool for each good image. The others are in no model, and are only scored."""

    good: GoodParts
    usual: Array
    examples: dict[int, Example] = field(default_factory=dict)

    def __post_init__(self) -> None:
        good = self.good
        distinct = np.unique(good.parts[self.usual])
        count = len(distinct) if len(distinct) <= _FOLDS else _FOLDS_OF_MANY
        self._folds = np.searchsorted(distinct, good.parts) % count
        wanted = np.flatnonzero(self.usual)[: good.most_examples]
        for fold in track(np.unique(self._folds[wanted]), "Comparing good parts"):
            bank = good.banks.whole.bank(self._unseen(fold))
            self.examples |= {i: good.example(i, bank) for i in wanted[self._folds[wanted] == fold].tolist()}
        self.examples = dict(sorted(self.examples.items()))

    def _unseen(self, fold: int) -> Array:
        """A lone part cannot be left out, and is compared with itself."""
        return ~self.usual | ((self._folds == fold) & self._folds[self.usual].any())

    def _probed(self) -> list[int]:
        """The image of each turn."""
        count = augmentations.DISTURBANCES + _POSES * bool(self.good.pose)
        return np.resize(np.flatnonzero(self.usual), count).tolist()

    def cases(self, scored: Array, good: GoodParts | None = None) -> Iterator[Case]:
        """`scored` is a bool for each good image. `good` may be these parts with other checks and lessons."""
        good, probed = good or self.good, self._probed()
        for fold in track(np.unique(self._folds[scored]), "Leaving each out"):
            unseen = self._unseen(fold)
            checks = good.fitted_checks({i: each for i, each in self.examples.items() if not unseen[i]})
            scorer = good.images.scorer.fitted_with(checks=checks, **good.banks.without(unseen))
            for i in np.flatnonzero(scored & (self._folds == fold)).tolist():
                yield Case(i, GOOD, good.images[i], good.images.encoded(i), scorer)
                for turn in np.flatnonzero(np.equal(probed, i)).tolist():
                    yield from probes(good.images, i, turn, scorer, good.pose)


def against_a_few(good: GoodParts, enrolled: Array, few: int, times: int) -> Array:
    """Each enrolled image's mean log surface score against `times` sets of a `few` other parts.

    Defective parts can vouch for each other in a large bank, but seldom meet in a small one.
    """
    count, logs = len(np.unique(good.parts[enrolled])) // few, np.zeros(len(enrolled))
    sets, plain = good.parts % count, {SURFACE: Surface.unwhitened(len(good.banks.whole.clusters.basis))}
    for each in track(range(count), "Looking for defective parts"):
        scorer = good.images.scorer.fitted_with(checks=plain, memory=good.banks.whole.bank(~enrolled | (sets != each)))
        scorer = replace(scorer, preset=scorer.preset.model_copy(update={"zoom": None}))
        chosen = np.flatnonzero(enrolled & np.isin((sets - each) % count, range(1, times + 1))).tolist()
        found = scores(Case(i, GOOD, good.images[i], good.images.encoded(i), scorer) for i in chosen)
        logs[chosen] += np.log(found.column(SURFACE, chosen) + 1e-9) / times
    return logs
