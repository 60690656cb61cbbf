"""Is everything there, once, and at its size, wherever the part lies?

A frame is reduced to a few measures that do not depend on the pose: its silhouette's area, length and width, and how
much it holds of each kind of patch. Some good part must have had about the same.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import cv2
import numpy as np

from flawscope.arrays import Array
from flawscope.checks.interface import Examples, Features, Patches, Reading
from flawscope.stages import foreground
from flawscope.stages.geometry import far_apart, k_means

_KINDS, _COMPONENTS = 6, 24
_SAMPLES = 8192
_STRAY = 0.15  # of the largest piece
_RARE = 0.05  # of the part. Less of a kind is as good as none.
_SHARP = 10
_WORST = 4
# The least spread of each measure: the logs of area, length, width and each kind's share; each kind's offset.
_LEAST_SPREADS = [0.03, 0.015, 0.02, 0.08, 0.04]


@dataclass(frozen=True)
class Presence:
    least: ClassVar[float] = 2  # spreads
    spread: ClassVar[float] = 0.5
    share: ClassVar[float] = 0.2
    gross: ClassVar[bool] = True
    patches: ClassVar[int] = 2

    probe: Array  # from a patch's keys to whether it is on the part. It says so of all, where the part fills the frame.
    kinds: Array  # [_KINDS, _COMPONENTS]
    measures: Array  # [good parts, measures]
    spreads: Array

    @classmethod
    def fit(cls, examples: Examples) -> Self | None:
        if not (frames := [each.patches for each in examples.usual]):
            return None
        keys = np.concatenate([each.keys[each.counted][:, :-3] for each in frames])
        chosen = np.random.default_rng(0).permutation(len(keys))[:_SAMPLES]
        probe = _probe(frames, keys := keys[chosen], chosen)
        points = np.ascontiguousarray(keys[keys @ probe[:-1] + probe[-1] > 0.5][:2048, :_COMPONENTS])
        blank = cls(probe, k_means(points, points[far_apart(points, _KINDS)])[1], np.zeros(0), np.zeros(0))
        measures = np.stack([blank._measured(each.patches)[0] for each in (*examples.usual, *examples.rare)])
        usual = measures[: len(frames)]
        spreads = 1.25 * np.abs(usual - np.median(usual, axis=0)).mean(axis=0)
        return replace(
            blank,
            measures=measures,
            spreads=np.hypot(spreads, np.repeat(_LEAST_SPREADS, [1, 1, 1, *[len(blank.kinds)] * 2])),
        )

    def score(self, frame: Features) -> Reading:
        measures, silhouette = self._measured(frame.patches)
        gaps = (measures - self.measures) / self.spreads
        # A part that is truly wrong is so in several measures. One alone is mostly noise.
        distances = np.sort(np.abs(gaps), axis=1)[:, -_WORST:].mean(axis=1)
        nearest = gaps[distances.argmin()]
        part = cv2.dilate((silhouette > 0.5).astype(np.float32), np.ones((3, 3), np.uint8))
        where = (part if (part * frame.patches.counted).sum() > 9 else 1) * frame.patches.counted
        heat = distances.min().astype(np.float32) * where.astype(np.float32)
        return Reading(heat, ["too much" if nearest[0] > 1 else "missing"])

    def _measured(self, frame: Patches) -> tuple[Array, Array]:
        belief = frame.keys[..., :-3] @ self.probe[:-1] + self.probe[-1]
        silhouette = np.clip(2 * belief - 0.5, 0, 1)
        # Stray specks on the background lie far out, and would weigh heavily in the moments.
        _, pieces = cv2.connectedComponents((silhouette > 0.3).astype(np.uint8))
        masses = np.bincount(pieces.ravel(), silhouette.ravel()) * (np.arange(pieces.max() + 1) > 0)
        silhouette *= cv2.dilate((masses > _STRAY * masses.max())[pieces].astype(np.uint8), np.ones((3, 3), np.uint8))
        mass = (silhouette * frame.counted + np.float32(1e-6)).ravel()
        area, places = (
            mass.mean(),
            np.indices(silhouette.shape, np.float32).reshape(2, -1).T / np.float32(mass.size**0.5),
        )
        mass /= mass.sum()
        places -= mass @ places
        variances, axes = np.linalg.eigh((places.T * mass) @ places + 1e-4 * np.eye(2))
        keys = frame.keys[..., :_COMPONENTS].reshape(len(mass), -1)
        closeness = np.exp(_SHARP * (keys @ self.kinds.T - np.square(self.kinds).sum(axis=1) / 2))
        held = closeness * (mass / closeness.sum(axis=1))[:, None]
        shares = held.sum(axis=0) + _RARE
        # In the part's own length and width, so that they stay the same as it turns or tilts.
        offsets = np.linalg.norm(held.T @ places @ (axes / np.sqrt(variances)), axis=1) / shares
        sizes = [area + 1e-3, *np.sqrt(variances[::-1])] if self.probe[:-1].any() else [1, 1, 1]  # not the frame's own
        return np.array([*np.log([*sizes, *shares]), *offsets], np.float32), silhouette


def _probe(frames: Sequence[Patches], keys: Array, chosen: Array) -> Array:
    """Edges outline most good parts. A ridge fit to those outlines then finds the part by its looks, in any light."""
    everything = np.append(np.zeros(keys.shape[1], np.float32), np.float32(1))
    if (outlined := foreground.silhouettes([each.barrier for each in frames])) is None:
        return everything
    inside = np.concatenate([mask[each.counted] for mask, each in zip(outlined, frames, strict=True)])[chosen]
    inputs = np.hstack([keys, np.ones((len(keys), 1), np.float32)])
    ridge = 3e-4 * len(inputs) * np.eye(inputs.shape[1], dtype=np.float32)
    probe = np.linalg.solve(inputs.T @ inputs + ridge, inputs.T @ inside.astype(np.float32))
    found = inputs @ probe > 0.5
    return probe if (found & inside).sum() > 0.7 * (found | inside).sum() else everything
