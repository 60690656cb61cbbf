"""Is it like a defect that the user labelled?

A logistic model tells the hottest patches of defective parts from those of good ones. Without a mask nothing says
which patches are the defect, so a few of each part are taken: first the hottest, then those that the model prefers.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from flawscope.arrays import Array
from flawscope.checks.interface import Example, Examples, Features, Reading, Spots
from flawscope.checks.surface import Surface

_POSITIVES, _ROUNDS = 3, 2
_PENALTY = 1.0


@dataclass(frozen=True)
class Taught:
    least: ClassVar[float] = 0
    spread: ClassVar[float] = 0.2
    share: ClassVar[float] = 0.5
    gross: ClassVar[bool] = False

    whitener: Array
    coefficients: Array  # see _inputs; the intercept is the last
    defects: Array  # [n, inputs]: each labelled defect's mean
    kinds: Array  # [n] names, or empty strings

    @classmethod
    def fit(cls, examples: Examples) -> Self | None:
        if not examples.defective or not examples.usual:
            return None
        surface = Surface.fit(examples)
        good = np.concatenate([_inputs(each.spots, surface)[0] for each in (*examples.usual, *examples.rare)])
        bags = [_inputs(each.spots, surface) for each in examples.defective]
        coefficients = np.zeros(good.shape[1] + 1, np.float32)
        for _ in range(_ROUNDS):
            chosen = [x[np.argsort(-_heat(x, plain, coefficients))[:_POSITIVES]] for x, plain in bags]
            coefficients = _logistic(np.concatenate(chosen), good)
        return cls(
            surface.whitener, coefficients, np.stack([x.mean(axis=0) for x in chosen]), _kinds(examples.defective)
        )

    def score(self, frame: Features) -> Reading:
        places = np.unique(frame.sources, return_index=True)[1]
        keys = frame.patches.keys.reshape(frame.sources.size, -1)[places]
        inputs, plain = _inputs(Spots(frame.residuals, keys, np.ones(len(keys), np.float32)), Surface(self.whitener))
        heat = _heat(inputs, plain, self.coefficients)[frame.sources] * np.sqrt(frame.weights)
        likeness = self.defects @ inputs[frame.sources.flat[heat.argmax()]] / np.linalg.norm(self.defects, axis=1)
        return Reading(heat, str(self.kinds[likeness.argmax()]) or "like a taught defect")


def _kinds(defective: Sequence[Example]) -> Array:
    return np.array([each.kind for each in defective], str)


def _inputs(spots: Spots, surface: Surface) -> tuple[Array, Array]:
    """How each patch differs from good ones and what it is, and its score on the surface check."""
    whitened = surface.whitened(spots.residuals)
    squares = np.einsum("ij,ij->i", whitened, whitened) + np.float32(1e-9)
    return np.hstack([whitened / np.sqrt(squares)[:, None], spots.keys]), squares * spots.weights


def _heat(inputs: Array, plain: Array, coefficients: Array) -> Array:
    return np.sqrt(plain * np.exp(inputs @ coefficients[:-1] + coefficients[-1]))


def _logistic(positives: Array, negatives: Array) -> Array:
    from sklearn.linear_model import LogisticRegression

    labels = np.arange(len(positives) + len(negatives)) < len(positives)
    model = LogisticRegression(C=1 / _PENALTY, class_weight="balanced", max_iter=200)
    model.fit(np.concatenate([positives, negatives]), labels)
    return np.append(model.coef_, model.intercept_).astype(np.float32)
