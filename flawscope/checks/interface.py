"""What every check is given, and what it gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol, Self

import cv2
import numpy as np

from flawscope.arrays import Array

_BORDER = 0.8  # The frame's edge cuts its outer patches differently every time, and good parts score higher there.
_BACKGROUND, _EDGE = 0.5, 8  # the weight of a smooth background; the edge, in Lab units, behind which all counts fully
_HOTTEST = 64  # patches of a frame


@dataclass(frozen=True)
class Patches:
    """Grids over one frame."""

    keys: Array  # [rows, columns, n]: the descriptor's principal components, and then three of colour
    barrier: Array  # see stages.foreground
    counted: Array  # bool: not ignored

    def weights(self) -> Array:
        near_part = cv2.dilate(self.barrier, np.ones((3, 3), np.uint8))
        weights = _BORDER * (_BACKGROUND + (1 - _BACKGROUND) * np.minimum(near_part / _EDGE, 1))
        weights[1:-1, 1:-1] /= _BORDER
        return weights * self.counted


@dataclass(frozen=True)
class Spots:
    """The few patches of a frame that the memory bank explains worst, and as many of the rest."""

    residuals: Array
    keys: Array
    weights: Array
    places_xy: Array  # in fractions of the frame


@dataclass(frozen=True)
class Features:
    """One frame, matched against the memory bank. Plain patches share a token."""

    patches: Patches
    weights: Array  # [rows, columns], of `patches`
    sources: Array  # [rows, columns]: each patch's token
    residuals: Array  # [tokens, width]
    distances: Array  # [tokens]: the cosine distance to the nearest neighbour
    colour_gaps: Array  # [rows, columns]: in Lab units, to the neighbour that is nearest in colour

    def spots(self, within: Array | None = None) -> Spots:
        """`within` is a bool grid."""
        heat = (np.einsum("ij,ij->i", self.residuals, self.residuals)[self.sources] * self.weights).ravel()
        places = np.arange(heat.size) if within is None else np.flatnonzero(within)
        ranked = places[np.argsort(-heat[places], kind="stable")]
        places = np.append(ranked[:_HOTTEST], ranked[_HOTTEST :: 1 + len(ranked) // _HOTTEST])
        at = np.divmod(places, self.sources.shape[1])
        places_xy = (np.column_stack(at[::-1]) + 0.5) / self.sources.shape[::-1]
        return Spots(self.residuals[self.sources[at]], self.patches.keys[at], self.weights[at], places_xy)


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
        return cls(frame.patches, frame.residuals[sample], frame.spots(defect), kind)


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

    @classmethod
    def fit(cls, examples: Examples) -> Self | None:
        """None where the check has nothing to go by."""
        ...

    def score(self, frame: Features) -> Reading: ...
