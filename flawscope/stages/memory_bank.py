"""The few-shot memory: a bank of good patches, and each new patch's distance to those nearest it."""

from dataclasses import dataclass

import cv2
import numpy as np

from flawscope.arrays import Array

# A patch is measured against its nearest on each of several random shards, so one lucky match counts less.
_SHARDS = 4
_ODD_SHARE = 0.25
_SEARCH_WIDTH = 96  # principal components that choose the neighbour; its distance is then measured in full
_CONTEXT = 0.3  # the weight of a patch's 3×3 surroundings, which steadies it against shifts of less than a patch
_CHUNK = 256  # rows searched at once, so that their scores stay in the CPU's cache


@dataclass(frozen=True)
class MemoryBank:
    bank: Array  # [n, width] descriptors
    basis: Array  # [width, _SEARCH_WIDTH]
    index: Array  # [_SEARCH_WIDTH + 1, n], see _index_of


@dataclass(frozen=True)
class Match:
    """For each of some descriptors."""

    distances: Array  # the mean squared one to its neighbours, which is twice the cosine distance
    projected: Array  # on the memory's basis
    nearest: Array  # the mean of its neighbours


def descriptors(tokens: Array, kept: Array, sources: Array) -> Array:
    """[kept, width] unit vectors, from the features of the kept patches. `sources` lays those out on their grid."""
    grid = tokens[sources]
    rows, columns, width = grid.shape
    # OpenCV filters few channels, so the width is folded into the rows' length, and one axis is done by hand.
    down = cv2.blur(grid.reshape(rows, -1), (1, 3), borderType=cv2.BORDER_REPLICATE).reshape(-1, width)
    x = kept % columns
    around = down[kept - (x > 0)] + down[kept] + down[kept + (x < columns - 1)]
    mixed: Array = cv2.addWeighted(tokens, 1 - _CONTEXT, around, _CONTEXT / 3, 0)
    mixed /= np.sqrt(np.einsum("ij,ij->i", mixed, mixed))[:, None]
    return mixed


def principal_axes(candidates: Array) -> Array:
    sample = candidates[:: max(1, len(candidates) // 16384)]
    centred = sample - sample.mean(axis=0)
    _, axes = np.linalg.eigh(centred.T @ centred)
    return np.ascontiguousarray(axes[:, ::-1][:, :_SEARCH_WIDTH])


def build(candidates: Array, basis: Array, cells: Array) -> MemoryBank:
    """One entry for each of the candidates' cells: rare patches stay as they are, and common ones are averaged."""
    from scipy.sparse import csr_array

    names, cells = np.unique(cells, return_inverse=True)
    sums = csr_array((np.ones(len(cells), np.float32), (cells, np.arange(len(cells))))) @ candidates
    # A cell's name alone decides its shard, so a slightly different engine leaves nearly every entry where it was.
    drawn = np.random.default_rng(0).integers(_SHARDS, size=names[-1] + 1)[names]
    shards = [np.flatnonzero(drawn == shard) for shard in range(_SHARDS)]
    length = max(map(len, shards))  # Shorter ones repeat their entries, which changes no nearest one.
    order = np.concatenate([np.resize(shard if len(shard) else np.arange(len(sums)), length) for shard in shards])
    bank = (sums / np.linalg.norm(sums, axis=1, keepdims=True))[order]
    return MemoryBank(bank, basis, _index_of(bank @ basis))


def search(queries: Array, memory: MemoryBank) -> Match:
    """Most patches are plainly known, and one shard shows that. Only the others are looked for on every shard."""
    projected, length = queries @ memory.basis, len(memory.bank) // _SHARDS
    nearest = memory.bank[_nearest(projected, memory.index[:, :length])[:, 0]]
    cosines = np.einsum("ij,ij->i", queries, nearest)
    odd = np.argsort(cosines, kind="stable")[: 1 + int(_ODD_SHARE * len(queries))]
    total = nearest[odd]
    for shard in _nearest(projected[odd], memory.index[:, length:], _SHARDS - 1).T:
        total += memory.bank[length + shard]
    nearest[odd] = total / _SHARDS
    cosines[odd] = np.einsum("ij,ij->i", queries[odd], total) / _SHARDS
    return Match(np.maximum(2 - 2 * cosines, 0), projected, nearest)


def _index_of(points: Array) -> Array:
    """The nearest point has the largest q·p - |p|²/2. With |p|² as one more row, that is one matrix product."""
    return np.vstack([points.T, -0.5 * np.einsum("ij,ij->i", points, points)])


def _nearest(queries: Array, index: Array, shards: int = 1) -> Array:
    """[n, shards] indices: the nearest in each of that many equal runs of the index."""
    extended = np.hstack([queries, np.ones((len(queries), 1), queries.dtype)])
    length = index.shape[1] // shards
    scores = (extended[i : i + _CHUNK] @ index for i in range(0, len(queries), _CHUNK))
    in_shard = np.concatenate([some.reshape(-1, shards, length).argmax(axis=2) for some in scores])
    return in_shard + length * np.arange(shards)


def cells_of(points: Array, size: int) -> Array:
    """For each point, the index of the nearest among `size` of them, which are drawn in rounds.

    Each round favours the points that the earlier ones left uncovered.
    """
    if len(points) <= size:
        return np.arange(len(points))
    rng = np.random.default_rng(0)
    gaps, cells = np.full(len(points), np.inf, np.float32), np.zeros(len(points), int)
    for share in (1, 1, 1, 1, 2):
        count = share * size // 6
        # The largest of weight / exponential noise are a weighted draw without replacement.
        weights = np.minimum(gaps, 4) ** 2 / rng.standard_exponential(len(points))
        centres = np.argpartition(-weights, count)[:count]
        nearest = centres[_nearest(points, _index_of(points[centres]))[:, 0]]
        offsets = points - points[nearest]
        distances = np.einsum("ij,ij->i", offsets, offsets)
        cells, gaps = np.where(distances < gaps, nearest, cells), np.minimum(gaps, distances)
    return cells
