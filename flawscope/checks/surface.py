"""Has each patch been seen on a good part?"""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from flawscope.arrays import Array
from flawscope.checks.interface import Examples, Features, Reading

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

    whitener: Array  # [width, width]; or a 1, where no second part shows how parts differ

    @classmethod
    def fit(cls, examples: Examples) -> Self:
        if examples.parts < 2:
            return cls(np.ones((), np.float32))
        residuals = np.concatenate([each.residuals for each in examples.usual])
        covariance = (residuals.T @ residuals).astype(np.float64)
        covariance *= len(covariance) / (np.trace(covariance) + 1e-12)
        shrinkage = _SHRINKAGE + _FEW_PARTS / examples.parts**2
        root = np.linalg.cholesky((covariance + shrinkage * np.eye(len(covariance))) / (1 + shrinkage))
        return cls(np.linalg.inv(root).T.astype(np.float32, order="C"))

    def whitened(self, residuals: Array) -> Array:
        return np.dot(residuals, self.whitener)

    def distances(self, residuals: Array) -> Array:
        whitened = self.whitened(residuals)
        return np.einsum("ij,ij->i", whitened, whitened)

    def score(self, frame: Features) -> Reading:
        heat = self.distances(frame.residuals)[frame.sources] * frame.weights
        on_part = heat[frame.weights >= frame.weights.max() * _ON_PART]
        return Reading(np.maximum(heat - np.float32(_SHARED * np.median(on_part)), 0))
