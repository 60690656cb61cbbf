"""The few-shot memory: a bank of good patches, and each new patch's distance to the nearest of them."""

from dataclasses import dataclass

import cv2
import numpy as np

from flawscope.arrays import Array

BANK_SIZE = 6144
_SEARCH_WIDTH = 96  # principal components that choose the neighbour; its distance is then measured in full
_CONTEXT = 0.3  # the weight of a patch's 3×3 surroundings, which steadies it against shifts of less than a patch
_CHUNK = 256  # rows searched at once, so that their scores stay in the CPU's cache


@dataclass(frozen=True)
class Memory:
    bank: Array  # [n, width] descriptors
    basis: Array  # [width, _SEARCH_WIDTH]
    index: Array  # [_SEARCH_WIDTH + 1, n], see _index_of


def descriptors(stages: Array) -> Array:
    """[stages, rows, columns, width] features to [rows * columns, width] unit vectors."""
    patches = stages.sum(axis=0)
    rows, _, width = patches.shape
    padded = np.pad(patches, ((0, 0), (1, 1), (0, 0)), mode="edge")
    across = padded[:, :-2] + padded[:, 1:-1] + padded[:, 2:]
    around = cv2.blur(across.reshape(rows, -1), (1, 3), borderType=cv2.BORDER_REPLICATE)
    mixed = cv2.addWeighted(patches.reshape(rows, -1), 1 - _CONTEXT, around, _CONTEXT / 3, 0).reshape(-1, width)
    mixed /= np.sqrt(np.einsum("ij,ij->i", mixed, mixed))[:, None]
    return mixed


def principal_axes(candidates: Array) -> Array:
    sample = candidates[:: max(1, len(candidates) // 16384)]
    centred = sample - sample.mean(axis=0)
    _, axes = np.linalg.eigh(centred.T @ centred)
    return np.ascontiguousarray(axes[:, ::-1][:, :_SEARCH_WIDTH])


def remember(candidates: Array, basis: Array, size: int = BANK_SIZE) -> Memory:
    """A bank of bounded size that covers the candidates: rare patches are kept before common ones."""
    projected = candidates @ basis
    kept = _coreset(projected, size)
    return Memory(candidates[kept], basis, _index_of(projected[kept]))


def distances(queries: Array, memory: Memory) -> Array:
    """The squared distance from each descriptor to its nearest in the bank: twice the cosine distance."""
    offsets = queries - memory.bank[_nearest(queries @ memory.basis, memory.index)]
    return np.einsum("ij,ij->i", offsets, offsets)


def _index_of(points: Array) -> Array:
    """The nearest point has the largest q·p - |p|²/2. With |p|² as one more row, that is one matrix product."""
    return np.vstack([points.T, -0.5 * np.einsum("ij,ij->i", points, points)])


def _nearest(queries: Array, index: Array) -> Array:
    extended = np.hstack([queries, np.ones((len(queries), 1), queries.dtype)])
    return np.concatenate([(extended[i : i + _CHUNK] @ index).argmax(axis=1) for i in range(0, len(queries), _CHUNK)])


def _coreset(points: Array, size: int) -> Array:
    """Indices of `size` points, drawn in rounds that each favour what the earlier ones left uncovered."""
    if len(points) <= size:
        return np.arange(len(points))
    rng = np.random.default_rng(0)
    gaps = np.full(len(points), 4, np.float32)
    kept: list[Array] = []
    for share in (1, 1, 1, 1, 2):
        if kept:
            offsets = points - points[kept[-1][_nearest(points, _index_of(points[kept[-1]]))]]
            gaps = np.minimum(gaps, np.einsum("ij,ij->i", offsets, offsets))
        # The largest of weight / exponential noise are a weighted draw without replacement.
        count = share * size // 6
        kept.append(np.argpartition(-(gaps**2) / rng.standard_exponential(len(points)), count)[:count])
    return np.concatenate(kept)
