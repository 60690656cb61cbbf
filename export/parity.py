"""The agreement gate: how far a target's maps, masks and verdicts are from FP32's, engine by engine and as a whole."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

import cv2
import numpy as np

from flawscope.arrays import Array, relative_error
from flawscope.calibration import fit
from flawscope.evaluation.metrics import PixelTally, overlap, ranking
from flawscope.generated import specimen
from flawscope.inference import pipeline
from flawscope.io.images import encode_png
from flawscope.models.networks import Network
from flawscope.progress import track
from flawscope.recipes.recipe import Recipe, Reference
from flawscope.result import Result
from flawscope.runtimes import int8_images
from flawscope.runtimes.engine import Engine, Engines
from flawscope.runtimes.table import RUNTIMES
from flawscope.runtimes.target import Target
from flawscope.stages import augmentations

ALL = "all together"
_PRODUCTS = (3001, 3002, 3003, 3004)  # apart from those that INT8 and the heads have seen
# Of each product. Half of the tests are flawed: with fewer, one large flaw decides the pixel AP.
_REFERENCES, _TESTS = 4, 68
_OUTLINERS = ("sam_encoder", "sam_decoder")

Case = tuple[list[Array], list[tuple[Array, Array]]]  # good images; test images and their true masks


@dataclass(frozen=True)
class Limits:
    points: float  # of image AUROC, and of pixel AP
    same_verdicts: float  # per cent
    mask_iou: float


LIMITS = {
    "fp32": Limits(0.2, 99.5, 90),
    "fp16": Limits(0.2, 99.5, 90),
    "bf16": Limits(1, 97, 70),
    "int8": Limits(1, 97, 70),
}


@dataclass(frozen=True)
class Parity:
    engine: str
    precision: str
    images: int
    map_error: float  # relative, in per cent
    mask_iou: float  # over the parts that neither passes
    same_verdicts: float
    image_auroc_change: float
    pixel_ap_change: float

    def misses(self) -> list[str]:
        limits = LIMITS[self.precision]
        kept = {
            f"only {self.same_verdicts:.1f}% of verdicts are FP32's, not {limits.same_verdicts}%": self.same_verdicts
            >= limits.same_verdicts,
            f"masks overlap FP32's by {self.mask_iou:.0f}%, not {limits.mask_iou}%": self.mask_iou >= limits.mask_iou,
            f"image AUROC moves by {self.image_auroc_change:+.2f}": abs(self.image_auroc_change) <= limits.points,
            f"pixel AP moves by {self.pixel_ap_change:+.2f}": abs(self.pixel_ap_change) <= limits.points,
        }
        return [f"{self.engine} in {self.precision}: {fault}" for fault, holds in kept.items() if not holds]


@dataclass
class Comparison:
    """Gathers pairs of results. AUROC and AP are means over the products."""

    pairs: list[tuple[bool, float, float | None]] = field(default_factory=list)
    changes: list[Array] = field(default_factory=list)

    def add_product(self, ours: Sequence[Result], wide: Sequence[Result], truths: Sequence[Array]) -> None:
        for a, b in zip(ours, wide, strict=True):
            error = relative_error(a.anomaly_map, b.anomaly_map)
            outlined = "pass" not in (a.verdict, b.verdict)
            self.pairs.append((a.verdict == b.verdict, error, overlap(a.mask, b.mask) if outlined else None))
        self.changes.append(_accuracy(ours, truths) - _accuracy(wide, truths))

    def agreement(self, engine: str, precision: str) -> Parity:
        same, errors, overlaps = zip(*self.pairs, strict=True)
        shares = (errors, [each for each in overlaps if each is not None] or [1], same)
        figures = [*(100 * np.mean(each) for each in shares), *np.mean(self.changes, axis=0)]
        return Parity(engine, precision, len(same), *map(float, figures))


def _accuracy(results: Sequence[Result], truths: Sequence[Array]) -> Array:
    pixels = PixelTally()
    for result, truth in zip(results, truths, strict=True):
        pixels.add(result.anomaly_map, truth)
    defective, scores = np.array([truth.any() for truth in truths]), np.array([result.score for result in results])
    return np.array([ranking(defective, scores)["auroc"], pixels.figures()["ap"]])


def measure(blank: Recipe, target: Target) -> list[Parity]:
    """`blank` names the preset and its networks. Each engine is tried alone among FP32 ones, and then all at once."""
    wide = Target(RUNTIMES[target.runtime].reference, "fp32")
    found: dict[tuple[str, str], Comparison] = {}
    for good, tests in _cases(target):
        references = tuple(Reference(f"{i}.png", encode_png(image)) for i, image in enumerate(good))
        recipe = Recipe(blank.settings, references, head=blank.head)
        preset, (images, truths) = fit.preset_of(recipe), zip(*tests, strict=True)
        ours, theirs = _remembering(target), _remembering(wide)
        guide = None
        if guiding := fit.guide_of(preset, target):
            usual = ours if guiding == target else _remembering(guiding)
            guide = fit.derive(recipe, preset, guiding, usual)
        known = fit.derive(recipe, preset, wide, theirs, guide)
        expected = [pipeline.inspect([image], "A check image", known, theirs) for image in track(images, "FP32")]
        networks = [
            each for each in known.metadata.preset.inspecting() if target.engine_name(each) != wide.engine_name(each)
        ]
        trials = {(each.kind, target.precision_of(each)): [each] for each in networks}
        for key, tried in (trials | {(ALL, target.precision): networks}).items():
            mixed = _mixed(tried, ours, theirs)
            scoring = any(each.kind not in _OUTLINERS for each in tried)
            calibration = fit.derive(recipe, preset, wide, mixed, guide) if scoring else known
            results = [
                pipeline.inspect([image], "A check image", calibration, mixed) for image in track(images, key[0])
            ]
            found.setdefault(key, Comparison()).add_product(results, expected, truths)
    return [comparison.agreement(*key) for key, comparison in found.items()]


def _mixed(tried: Sequence[Network], ours: Engines, theirs: Engines) -> Engines:
    return lambda network: (ours if network in tried else theirs)(network)


def _remembering(target: Target) -> Engines:
    return cache(lambda network: _Remembering(target.engine(network)))


class _Remembering:
    """Most engines meet the same inputs in every trial."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._answers: dict[bytes, list[Array]] = {}

    def run(self, inputs: Mapping[str, Array], outputs: Sequence[str]) -> list[Array]:
        if "pixels" not in inputs:  # small networks, with large inputs
            return self._engine.run(inputs, outputs)
        key = hashlib.sha256(b"".join(np.asarray(x).tobytes() for x in inputs.values())).digest()
        if key not in self._answers:
            self._answers[key] = self._engine.run(inputs, outputs)
        return self._answers[key]


def _cases(target: Target) -> Iterator[Case]:
    if target.int8_images:
        calibration, unseen = int8_images.split(target.int8_images)
        turns = (divmod(i, len(unseen)) for i in range(len(_PRODUCTS) * _TESTS // 2))
        seen = [augmentations.view(unseen[i], turn, augmentations.Variation(), turn + i) for turn, i in turns]
        clean = [(image, np.zeros(image.shape[:2], bool)) for image in seen]
        yield calibration[: 2 * _REFERENCES], clean + [_scratched(image, i) for i, image in enumerate(seen)]
        return
    for product in _PRODUCTS:
        tests = [specimen(product, 100 + i, flaws=i % 2) for i in range(_TESTS)]
        yield [specimen(product, i).image for i in range(_REFERENCES)], [(each.image, each.mask) for each in tests]


def _scratched(image: Array, seed: int) -> tuple[Array, Array]:
    rng, mask = np.random.default_rng(seed), np.zeros(image.shape[:2], np.uint8)
    start = rng.uniform(0.25, 0.75, 2) * mask.shape[::-1]
    ends = (point.astype(int).tolist() for point in (start, start + rng.uniform(-40, 40, 2)))
    cv2.line(mask, next(ends), next(ends), (1,), int(rng.integers(3, 9)))
    return np.where(mask[..., None], image ^ 128, image), mask > 0
