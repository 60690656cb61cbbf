"""Is it like a defect that the user labelled?

A logistic model tells the hottest patches of defective parts from those of good ones. Without a mask nothing says
which patches are the defect, so a few of each part are taken: first the hottest, then those that the model prefers.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from flawscope.arrays import Array
from flawscope.checks.interface import Example, Examples, Features, Reading
from flawscope.checks.surface import Surface

_POSITIVES, _ROUNDS = 3, 2
_PENALTY = 1.0
_ALIKE = 0.35  # the cosine from which a patch takes the name of a labelled defect


@dataclass(frozen=True)
class Taught:
    least: ClassVar[float] = 0
    spread: ClassVar[float] = 0.2
    share: ClassVar[float] = 0.5
    gross: ClassVar[bool] = False

    whitener: Array
    coefficients: Array  # see _inputs; the intercept is the last
    defects: Array  # [n, width]: the direction of each labelled defect's residual
    kinds: Array  # [n] names, or empty strings

    @classmethod
    def fit(cls, examples: Examples) -> Self | None:
        if not examples.defective or not examples.usual:
            return None
        whitener, kinds = Surface.fit(examples).whitener, np.array([each.kind for each in examples.defective], str)
        model = cls(whitener, np.zeros(0), np.zeros(0), kinds)
        good = np.concatenate([model._spots(each)[0] for each in (*examples.usual, *examples.rare)])
        bags = [model._spots(each) for each in examples.defective]
        model = replace(model, coefficients=np.zeros(good.shape[1] + 1, np.float32))
        for _ in range(_ROUNDS):
            chosen = [inputs[model._best(inputs, plain)] for inputs, plain in bags]
            model = replace(model, coefficients=_logistic(np.concatenate(chosen), good))
        means = np.stack([each.mean(axis=0) for each in chosen])[:, : examples.defective[0].spots.residuals.shape[1]]
        return replace(model, defects=means / (np.linalg.norm(means, axis=1, keepdims=True) + 1e-9))

    def score(self, frame: Features) -> Reading:
        places = np.unique(frame.sources, return_index=True)[1]
        inputs, plain = self._inputs(frame.residuals, frame.patches.keys.reshape(frame.sources.size, -1)[places])
        heat = self._heat(inputs, plain)[frame.sources] * np.sqrt(frame.weights)
        likeness = inputs[:, : self.defects.shape[1]] @ self.defects.T
        names, numbers = np.unique(np.append("", self.kinds), return_inverse=True)
        named = numbers[1:][likeness.argmax(axis=1)] * (likeness.max(axis=1) >= _ALIKE)
        return Reading(heat, ["like a taught defect", *names[1:].tolist()], named[frame.sources])

    def learned_xy(self, example: Example) -> Array:
        """The patches that it takes for that example's defect."""
        return example.spots.places_xy[self._best(*self._spots(example))]

    def _spots(self, example: Example) -> tuple[Array, Array]:
        inputs, plain = self._inputs(example.spots.residuals, example.spots.keys)
        return inputs, plain * example.spots.weights

    def _inputs(self, residuals: Array, keys: Array) -> tuple[Array, Array]:
        """How each patch differs from good ones and what it is, and its score on the surface check."""
        whitened = Surface(self.whitener).whitened(residuals)
        squares = np.einsum("ij,ij->i", whitened, whitened) + np.float32(1e-9)
        return np.hstack([whitened / np.sqrt(squares)[:, None], keys]), squares

    def _heat(self, inputs: Array, plain: Array) -> Array:
        return np.sqrt(plain * np.exp(inputs @ self.coefficients[:-1] + self.coefficients[-1]))

    def _best(self, inputs: Array, plain: Array) -> Array:
        return np.argsort(-self._heat(inputs, plain))[:_POSITIVES]


def _logistic(positives: Array, negatives: Array) -> Array:
    from sklearn.linear_model import LogisticRegression

    labels = np.arange(len(positives) + len(negatives)) < len(positives)
    model = LogisticRegression(C=1 / _PENALTY, class_weight="balanced", max_iter=200)
    model.fit(np.concatenate([positives, negatives]), labels)
    return np.append(model.coef_, model.intercept_).astype(np.float32)
