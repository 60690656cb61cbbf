"""Has each patch been seen on a good part?"""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from flawscope.arrays import Array
from flawscope.checks.interface import Examples, Features, Reading, Run
from flawscope.stages.tensors import Named, median, squares

_SHRINKAGE, _FEW_PARTS = 0.2, 32  # The fewer the parts, the less they say of how the next will differ.
# A pose or a light that is new raises the whole part, so this share of its median is taken off.
_SHARED, _ON_PART = 0.5, 0.79


@dataclass(frozen=True)
class Surface:
    """The residual, whitened: the ways in which good parts differ from the bank count less."""

    least: ClassVar[float] = 0
    spread: ClassVar[float] = 0.2
    share: ClassVar[float] = 1
    gross: ClassVar[bool] = False
    patches: ClassVar[int] = 2

    whitener: Array  # [width, width]

    @classmethod
    def unwhitened(cls, width: int) -> Self:
        return cls(np.eye(width, dtype=np.float32))

    @classmethod
    def fit(cls, examples: Examples) -> Self:
        residuals = np.concatenate([each.residuals for each in examples.usual])
        if examples.parts < 2:  # Nothing shows how parts differ.
            return cls.unwhitened(residuals.shape[1])
        covariance = (residuals.T @ residuals).astype(np.float64)
        covariance *= len(covariance) / (np.trace(covariance) + 1e-12)
        shrinkage = _SHRINKAGE + _FEW_PARTS / examples.parts**2
        root = np.linalg.cholesky((covariance + shrinkage * np.eye(len(covariance))) / (1 + shrinkage))
        return cls(np.linalg.inv(root).T.astype(np.float32, order="C"))

    @staticmethod
    def graph(residuals: Array, sources: Array, weights: Array, whitener: Array) -> Named:
        distances = squares(residuals @ whitener)[sources]
        heat = distances * weights
        return {"heat": heat - _SHARED * median(heat, weights >= weights.max() * _ON_PART), "distances": distances}

    def score(self, frame: Features, run: Run) -> Reading:
        return Reading(np.maximum(self.answer("heat", frame, run), 0))

    def answer(self, output: str, frame: Features, run: Run) -> Array:
        inputs = {"residuals": frame.residuals, "sources": frame.sources, "weights": frame.weights}
        return run(output, whitener=self.whitener, **inputs)[0]
