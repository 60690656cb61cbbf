"""What every check is given, and what it gives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Protocol, Self

import cv2
import numpy as np

from flawscope.arrays import Array
from flawscope.stages.tensors import Named

_BORDER = 0.8  # The frame's edge cuts its outer patches differently every time, and good parts score higher there.
_BACKGROUND, _EDGE = 0.5, 8  # the weight of a smooth background; the edge, in Lab units, behind which all counts fully
_HOTTEST = 64  # patches of a frame


@dataclass(frozen=True)
class Patches:
    """Grids over one frame."""

    keys: Array  # [rows, columns, n]: the descriptor's principal components, and then three of colour
    barrier: Array  # see stages.foreground
    counted: Array  # bool: not ignored


def weights_of(barrier: Array, counted: Array) -> Array:
    """How much each patch counts."""
    near_part = cv2.dilate(barrier, np.ones((3, 3), np.uint8))
    weights = _BORDER * (_BACKGROUND + (1 - _BACKGROUND) * np.minimum(near_part / _EDGE, 1))
    weights[1:-1, 1:-1] /= _BORDER
    return weights * counted


@dataclass(frozen=True)
class Spots:
    """The few patches of a frame that the memory bank explains worst, and as many of the rest."""

    residuals: Array
    keys: Array
    weights: Array
    places_xy: Array  # in fractions of the frame


@dataclass(frozen=True)
class Features:
    """One frame, matched against the memory bank. Plain patches share a token.

    The first five may lie on the device, and are read only by graphs or with `np.asarray`.
    """

    keys: Array  # [tokens, n]: as in Patches
    residuals: Array  # [tokens, width]
    distances: Array  # [tokens]: the cosine distance to the nearest neighbour
    neighbour_colours: Array  # [tokens, neighbours, 3]
    colours: Array  # [rows, columns, 3]
    sources: Array  # [rows, columns]: each patch's token
    barrier: Array
    counted: Array

    @cached_property
    def weights(self) -> Array:
        return weights_of(self.barrier, self.counted)

    @property
    def nearest(self) -> Array:
        """The distances, as a grid."""
        return np.asarray(self.distances)[self.sources]

    @cached_property
    def patches(self) -> Patches:
        return Patches(np.asarray(self.keys)[self.sources], self.barrier, self.counted)

    def spots(self, within: Array | None = None) -> Spots:
        """`within` is a bool grid."""
        residuals = np.asarray(self.residuals)
        heat = (np.einsum("ij,ij->i", residuals, residuals)[self.sources] * self.weights).ravel()
        places = np.arange(heat.size) if within is None else np.flatnonzero(within)
        ranked = places[np.argsort(-heat[places], kind="stable")]
        places = np.append(ranked[:_HOTTEST], ranked[_HOTTEST :: 1 + len(ranked) // _HOTTEST])
        at = np.divmod(places, self.sources.shape[1])
        places_xy = (np.column_stack(at[::-1]) + 0.5) / self.sources.shape[::-1]
        return Spots(residuals[self.sources[at]], self.patches.keys[at], self.weights[at], places_xy)


@dataclass(frozen=True)
class Example:
    """What is kept of a frame to fit checks on. Its residuals are against a bank that lacks its part."""

    patches: Patches
    residuals: Array  # a random sample
    spots: Spots
    kind: str = ""  # the user's name for its defect

    @classmethod
    def of(cls, frame: Features, samples: int, defect: Array | None = None, kind: str = "") -> "Example":
        counted = frame.sources[frame.patches.counted]
        sample = np.random.default_rng(0).permutation(counted)[:samples]
        return cls(frame.patches, np.asarray(frame.residuals)[sample], frame.spots(defect), kind)


@dataclass(frozen=True)
class Examples:
    usual: Sequence[Example]  # These alone say how much good parts vary.
    rare: Sequence[Example] = ()  # good too, but each vouches only for its own like
    defective: Sequence[Example] = ()
    fixtured: bool = False
    parts: int = 0  # distinct ones, among all the enrolled


@dataclass(frozen=True)
class Reading:
    heat: Array  # a grid over the frame, of any size. Its highest values are the check's raw score.
    kinds: Sequence[str] = ()  # what to call a defect that it finds: the first, unless `named` says otherwise
    named: Array | None = None  # a grid of indices into `kinds`


class Run(Protocol):
    def __call__(self, *outputs: str, **inputs: Array) -> list[Array]:
        """Those outputs of the check's graph. Inputs that are the check's own arrays are on the device already."""
        ...


class Check(Protocol):
    """A frozen dataclass of arrays, which is how it is cached."""

    # The least raw score that may fail a part, however alike the good ones are.
    least: ClassVar[float]
    # The spread of good parts' log scores that is expected before any are seen.
    spread: ClassVar[float]
    # Its false rejects, as a share of the rate that the user allows. A check for gross faults can afford to be sure.
    share: ClassVar[float]
    # Whether it sees only faults that are large, on a blurred map.
    gross: ClassVar[bool]
    # Its raw score is the mean of so many of the hottest patches.
    patches: ClassVar[int]
    # All its work on features, as in stages.tensors. It is exported, and gives only small maps.
    graph: ClassVar[Callable[..., Named]]

    @classmethod
    def fit(cls, examples: Examples) -> Self | None:
        """None where the check has nothing to go by."""
        ...

    def score(self, frame: Features, run: Run) -> Reading: ...
