"""Is it like a defect that the user labelled?

A logistic model tells the hottest patches of defective parts from those of good ones. Without a mask nothing says
which patches are the defect, so a few of each part are taken: first the hottest, then those that the model prefers.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from array_api_compat import array_namespace

from flawscope.arrays import Array
from flawscope.checks.interface import Example, Examples, Features, Reading, Run
from flawscope.checks.surface import Surface
from flawscope.stages.tensors import Named, squares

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
    usual: Array  # [1]: the highest distance in a typical good part
    coefficients: Array  # see _inputs; then those of the distance and of the intercept
    defects: Array  # [n, width]: the direction of each labelled defect's residual
    kinds: Array  # [n] names, or empty strings

    @classmethod
    def fit(cls, examples: Examples) -> Self | None:
        if not examples.defective or not examples.usual:
            return None
        whitener, kinds = Surface.fit(examples).whitener, np.array([each.kind for each in examples.defective], str)
        good, bags = (
            [_spots(x, whitener) for x in some] for some in ((*examples.usual, *examples.rare), examples.defective)
        )
        usual = np.array([np.median([distances.max() for _, distances in good]) + 1e-6], np.float32)
        model = cls(whitener, usual, np.zeros(good[0][0].shape[1] + 2, np.float32), np.zeros(0), kinds)
        rows = (model._rows(*each) for each in good)
        negatives = np.concatenate([some for x in rows for some in (x[:_NEGATIVES], x[_NEGATIVES::12])])
        for _ in range(_ROUNDS):
            chosen = [model._rows(*each)[model._best(*each)] for each in bags]
            model = replace(model, coefficients=_logistic(np.concatenate(chosen), negatives))
        means = np.stack([each.mean(axis=0) for each in chosen])[:, : len(whitener)]
        return replace(model, defects=means / (np.linalg.norm(means, axis=1, keepdims=True) + 1e-9))

    @staticmethod
    def graph(
        residuals: Array,
        keys: Array,
        sources: Array,
        weights: Array,
        whitener: Array,
        usual: Array,
        coefficients: Array,
        defects: Array,
    ) -> Named:
        """`defect` numbers the labelled one that each patch is like, from 1."""
        xp, (directions, looks, distances) = array_namespace(keys), _inputs(residuals, keys, whitener)
        logits = xp.concat([directions, looks], axis=1) @ coefficients[:-2]
        likeness = directions @ defects.swapaxes(0, 1)
        defect = (likeness.argmax(1) + 1) * xp.astype(xp.max(likeness, axis=1) >= _ALIKE, xp.int64)
        heat = _heat(logits[sources], distances[sources] * weights, usual, coefficients)
        return {"heat": heat, "defect": xp.astype(defect[sources], xp.int32)}

    def score(self, frame: Features, run: Run) -> Reading:
        seen = {"residuals": frame.residuals, "keys": frame.keys, "sources": frame.sources, "weights": frame.weights}
        heat, defect = run("heat", "defect", **seen, **{name: x for name, x in vars(self).items() if name != "kinds"})
        names, numbers = np.unique(np.append("", self.kinds), return_inverse=True)
        return Reading(heat, ["like a taught defect", *names[1:].tolist()], numbers[defect])

    def learned_xy(self, example: Example) -> Array:
        """The patches that it takes for that example's defect, the surest first."""
        return example.spots.places_xy[self._best(*_spots(example, self.whitener))]

    def _rows(self, inputs: Array, distances: Array) -> Array:
        return np.column_stack([inputs, _size(distances, self.usual)])

    def _best(self, inputs: Array, distances: Array) -> Array:
        heat = _heat(inputs @ self.coefficients[:-2], distances, self.usual, self.coefficients)
        return np.argsort(-heat)[:_POSITIVES]


def _inputs(residuals: Array, keys: Array, whitener: Array) -> tuple[Array, Array, Array]:
    """How each patch differs from good ones, what it is, and its distance on the surface check."""
    whitened = residuals @ whitener
    distances = squares(whitened) + 1e-9
    return whitened / array_namespace(keys).sqrt(distances)[:, None], _KEYS * keys, distances


def _spots(example: Example, whitener: Array) -> tuple[Array, Array]:
    *inputs, distances = _inputs(example.spots.residuals, example.spots.keys, whitener)
    return np.hstack(inputs), distances * example.spots.weights


def _size(distances: Array, usual: Array) -> Array:
    return _SIZE * array_namespace(distances).log(distances / usual + 0.01)


def _heat(logits: Array, distances: Array, usual: Array, coefficients: Array) -> Array:
    xp = array_namespace(logits)
    return xp.sqrt(distances * xp.exp(logits + coefficients[-2] * _size(distances, usual) + coefficients[-1]))


def _logistic(positives: Array, negatives: Array) -> Array:
    from sklearn.linear_model import LogisticRegression

    labels = np.arange(len(positives) + len(negatives)) < len(positives)
    model = LogisticRegression(class_weight="balanced", max_iter=200)
    model.fit(np.concatenate([positives, negatives]), labels)
    return np.append(model.coef_, model.intercept_).astype(np.float32)
