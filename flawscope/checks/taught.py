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

_POSITIVES, _ROUNDS = 6, 2
_NEGATIVES = 32  # the hottest spots of each good part. Of its others, a few are enough.
_KEYS, _SIZE = 0.25, 0.3  # the scale of a patch's looks and of its log distance, beside the residual's direction
_ALIKE = 0.35  # the cosine from which a patch takes the name of a labelled defect


@dataclass(frozen=True)
class Taught:
    least: ClassVar[float] = 0
    spread: ClassVar[float] = 0.2
    share: ClassVar[float] = 1
    gross: ClassVar[bool] = False
    patches: ClassVar[int] = 5  # One patch's odds are noisy.

    whitener: Array
    usual: Array  # the highest distance in a typical good part
    coefficients: Array  # see _inputs; then those of the distance and of the intercept
    defects: Array  # [n, width]: the direction of each labelled defect's residual
    kinds: Array  # [n] names, or empty strings

    @classmethod
    def fit(cls, examples: Examples) -> Self | None:
        if not examples.defective or not examples.usual:
            return None
        whitener, kinds = Surface.fit(examples).whitener, np.array([each.kind for each in examples.defective], str)
        model = cls(whitener, np.zeros(0), np.zeros(0), np.zeros(0), kinds)
        good, bags = (
            [model._spots(x) for x in some] for some in ((*examples.usual, *examples.rare), examples.defective)
        )
        usual = np.array(np.median([distances.max() for _, distances in good]) + 1e-6, np.float32)
        model = replace(model, usual=usual, coefficients=np.zeros(good[0][0].shape[1] + 2, np.float32))
        rows = (model._rows(*each) for each in good)
        negatives = np.concatenate([some for x in rows for some in (x[:_NEGATIVES], x[_NEGATIVES::12])])
        for _ in range(_ROUNDS):
            chosen = [model._rows(*each)[model._best(*each)] for each in bags]
            model = replace(model, coefficients=_logistic(np.concatenate(chosen), negatives))
        means = np.stack([each.mean(axis=0) for each in chosen])[:, : examples.defective[0].spots.residuals.shape[1]]
        return replace(model, defects=means / (np.linalg.norm(means, axis=1, keepdims=True) + 1e-9))

    def score(self, frame: Features) -> Reading:
        places = np.unique(frame.sources, return_index=True)[1]
        inputs, distances = self._inputs(frame.residuals, frame.patches.keys.reshape(frame.sources.size, -1)[places])
        heat = self._heat((inputs @ self.coefficients[:-2])[frame.sources], distances[frame.sources] * frame.weights)
        likeness = inputs[:, : self.defects.shape[1]] @ self.defects.T
        names, numbers = np.unique(np.append("", self.kinds), return_inverse=True)
        named = numbers[1:][likeness.argmax(axis=1)] * (likeness.max(axis=1) >= _ALIKE)
        return Reading(heat, ["like a taught defect", *names[1:].tolist()], named[frame.sources])

    def learned_xy(self, example: Example) -> Array:
        """The patches that it takes for that example's defect, the surest first."""
        return example.spots.places_xy[self._best(*self._spots(example))]

    def _spots(self, example: Example) -> tuple[Array, Array]:
        inputs, distances = self._inputs(example.spots.residuals, example.spots.keys)
        return inputs, distances * example.spots.weights

    def _inputs(self, residuals: Array, keys: Array) -> tuple[Array, Array]:
        """How each patch differs from good ones and what it is, and its distance on the surface check."""
        whitened = Surface(self.whitener).whitened(residuals)
        squares = np.einsum("ij,ij->i", whitened, whitened) + np.float32(1e-9)
        return np.hstack([whitened / np.sqrt(squares)[:, None], np.float32(_KEYS) * keys]), squares

    def _size(self, distances: Array) -> Array:
        return np.float32(_SIZE) * np.log(distances / self.usual + np.float32(0.01))

    def _rows(self, inputs: Array, distances: Array) -> Array:
        return np.column_stack([inputs, self._size(distances)])

    def _heat(self, logits: Array, distances: Array) -> Array:
        size, intercept = self.coefficients[-2:]
        return np.sqrt(distances * np.exp(logits + size * self._size(distances) + intercept))

    def _best(self, inputs: Array, distances: Array) -> Array:
        return np.argsort(-self._heat(inputs @ self.coefficients[:-2], distances))[:_POSITIVES]


def _logistic(positives: Array, negatives: Array) -> Array:
    from sklearn.linear_model import LogisticRegression

    labels = np.arange(len(positives) + len(negatives)) < len(positives)
    model = LogisticRegression(class_weight="balanced", max_iter=200)
    model.fit(np.concatenate([positives, negatives]), labels)
    return np.append(model.coef_, model.intercept_).astype(np.float32)
