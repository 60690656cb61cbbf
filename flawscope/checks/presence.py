"""Is everything there, once, and at its size, wherever the part lies?

A frame is reduced to a few measures that do not depend on the pose: its silhouette's area, length and width, and how
much it holds of each kind of patch. Some good part must have had about the same.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import ClassVar, Self

import cv2
import numpy as np
from array_api_compat import array_namespace

from flawscope.arrays import Array
from flawscope.checks.interface import Examples, Features, Patches, Reading, Run
from flawscope.stages import foreground
from flawscope.stages.geometry import far_apart, k_means
from flawscope.stages.tensors import Named, squares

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
        measures = np.stack([blank._of_example(each.patches) for each in (*examples.usual, *examples.rare)])
        usual = measures[: len(frames)]
        spreads = 1.25 * np.abs(usual - np.median(usual, axis=0)).mean(axis=0)
        return replace(
            blank,
            measures=measures,
            spreads=np.hypot(spreads, np.repeat(_LEAST_SPREADS, [1, 1, 1, *[len(blank.kinds)] * 2])),
        )

    @staticmethod
    def graph(keys: Array, probe: Array, kinds: Array) -> Named:
        """For each of [n, width] keys: how much it is on the part, and [kinds, n] how much it is of each kind."""
        xp = array_namespace(keys)
        closeness = xp.exp(_SHARP * (kinds @ keys[:, : kinds.shape[1]].swapaxes(0, 1) - squares(kinds)[:, None] / 2))
        belief = keys[:, :-3] @ probe[:-1] + probe[-1]
        return {"on_part": (2 * belief - 0.5).clip(0, 1), "shares": closeness / closeness.sum(0)}

    def score(self, frame: Features, run: Run) -> Reading:
        on_part, shares = run("on_part", "shares", keys=frame.keys, probe=self.probe, kinds=self.kinds)
        measures, silhouette = self._measured(on_part[frame.sources], shares[:, frame.sources.ravel()], frame.counted)
        gaps = (measures - self.measures) / self.spreads
        # A part that is truly wrong is so in several measures. One alone is mostly noise.
        distances = np.sort(np.abs(gaps), axis=1)[:, -_WORST:].mean(axis=1)
        nearest = gaps[distances.argmin()]
        part = cv2.dilate((silhouette > 0.5).astype(np.float32), np.ones((3, 3), np.uint8))
        where = (part if (part * frame.counted).sum() > 9 else 1) * frame.counted
        heat = distances.min().astype(np.float32) * where.astype(np.float32)
        return Reading(heat, ["too much" if nearest[0] > 1 else "missing"])

    def _of_example(self, frame: Patches) -> Array:
        on_part, shares = self.graph(frame.keys.reshape(frame.counted.size, -1), self.probe, self.kinds).values()
        return self._measured(on_part.reshape(frame.counted.shape), shares, frame.counted)[0]

    def _measured(self, silhouette: Array, kinds: Array, counted: Array) -> tuple[Array, Array]:
        # Stray specks on the background lie far out, and would weigh heavily in the moments.
        _, pieces = cv2.connectedComponents((silhouette > 0.3).astype(np.uint8))
        masses = np.bincount(pieces.ravel(), silhouette.ravel()) * (np.arange(pieces.max() + 1) > 0)
        silhouette *= cv2.dilate((masses > _STRAY * masses.max())[pieces].astype(np.uint8), np.ones((3, 3), np.uint8))
        mass = (silhouette * counted + np.float32(1e-6)).ravel()
        area = mass.sum() / mass.size
        mass /= area * mass.size
        places = _places(silhouette.shape)
        places = places - (places @ mass)[:, None]
        variances, axes = np.linalg.eigh((places * mass) @ places.T + 1e-4 * np.eye(2))
        held = kinds * mass
        shares = held.sum(axis=1) + _RARE
        # In the part's own length and width, so that they stay the same as it turns or tilts.
        offsets = np.linalg.norm(held @ places.T @ (axes / np.sqrt(variances)), axis=1) / shares
        sizes = [area + 1e-3, *np.sqrt(variances[::-1])] if self.probe[:-1].any() else [1, 1, 1]  # not the frame's own
        return np.array([*np.log([*sizes, *shares]), *offsets], np.float32), silhouette


@lru_cache(maxsize=16)
def _places(grid_hw: tuple[int, int]) -> Array:
    """[2, patches], in sides of a square of the frame's area."""
    return np.indices(grid_hw, np.float32).reshape(2, -1) / np.float32((grid_hw[0] * grid_hw[1]) ** 0.5)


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
