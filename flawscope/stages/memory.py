"""The few-shot memory: a bank of good patches, and each new patch's distance to those nearest it."""

from dataclasses import dataclass

import cv2
import numpy as np

from flawscope.arrays import Array

# A patch is measured against its nearest on each of several random shelves, so one lucky match counts less.
_SHELVES = 4
_SEARCH_WIDTH = 96  # principal components that choose the neighbour; its distance is then measured in full
_CONTEXT = 0.3  # the weight of a patch's 3×3 surroundings, which steadies it against shifts of less than a patch
_CHUNK = 256  # rows searched at once, so that their scores stay in the CPU's cache


@dataclass(frozen=True)
class Memory:
    bank: Array  # [n, width] descriptors
    basis: Array  # [width, _SEARCH_WIDTH]
    index: Array  # [_SEARCH_WIDTH + 1, n], see _index_of


def descriptors(stages: Array) -> Array:
    """[stages, rows, columns, width] features to [rows, columns, width] unit vectors."""
    patches = stages.sum(axis=0)
    rows, columns, width = patches.shape
    padded = np.pad(patches, ((0, 0), (1, 1), (0, 0)), mode="edge")
    across = padded[:, :-2] + padded[:, 1:-1] + padded[:, 2:]
    around = cv2.blur(across.reshape(rows, -1), (1, 3), borderType=cv2.BORDER_REPLICATE)
    mixed = cv2.addWeighted(patches.reshape(rows, -1), 1 - _CONTEXT, around, _CONTEXT / 3, 0).reshape(-1, width)
    mixed /= np.sqrt(np.einsum("ij,ij->i", mixed, mixed))[:, None]
    return mixed.reshape(rows, columns, width)


def principal_axes(candidates: Array) -> Array:
    sample = candidates[:: max(1, len(candidates) // 16384)]
    centred = sample - sample.mean(axis=0)
    _, axes = np.linalg.eigh(centred.T @ centred)
    return np.ascontiguousarray(axes[:, ::-1][:, :_SEARCH_WIDTH])


def remember(candidates: Array, basis: Array, cells: Array) -> Memory:
    """One entry for each of the candidates' cells: rare patches stay as they are, and common ones are averaged."""
    from scipy.sparse import csr_array

    cells = np.unique(cells, return_inverse=True)[1]
    sums = csr_array((np.ones(len(cells), np.float32), (cells, np.arange(len(cells))))) @ candidates
    shuffled = np.resize(np.random.default_rng(0).permutation(len(sums)), _SHELVES * -(-len(sums) // _SHELVES))
    bank = (sums / np.linalg.norm(sums, axis=1, keepdims=True))[shuffled]
    return Memory(bank, basis, _index_of(bank @ basis))


def search(grid: Array, memory: Memory) -> tuple[Array, Array]:
    """Each descriptor's mean squared distance to its neighbours (twice the cosine distance), and its projection."""
    queries = grid.reshape(-1, grid.shape[-1])
    projected = queries @ memory.basis
    neighbours = _nearest(projected, memory.index, _SHELVES)
    cosines = sum(np.einsum("ij,ij->i", queries, memory.bank[shelf]) for shelf in neighbours.T) / _SHELVES
    return np.maximum(2 - 2 * cosines, 0).reshape(grid.shape[:-1]), projected.reshape(*grid.shape[:-1], -1)


def _index_of(points: Array) -> Array:
    """The nearest point has the largest q·p - |p|²/2. With |p|² as one more row, that is one matrix product."""
    return np.vstack([points.T, -0.5 * np.einsum("ij,ij->i", points, points)])


def _nearest(queries: Array, index: Array, shelves: int = 1) -> Array:
    """[n, shelves] indices: the nearest in each of that many equal runs of the index."""
    extended = np.hstack([queries, np.ones((len(queries), 1), queries.dtype)])
    length = index.shape[1] // shelves
    scores = (extended[i : i + _CHUNK] @ index for i in range(0, len(queries), _CHUNK))
    return np.concatenate([some.reshape(-1, shelves, length).argmax(axis=2) for some in scores]) + length * np.arange(
        shelves
    )


def cells_of(points: Array, size: int) -> Array:
    """A number below `size` for each point: of the nearest among centres drawn in rounds.

    Each round favours the points that the earlier ones left uncovered.
    """
    if len(points) <= size:
        return np.arange(len(points))
    rng = np.random.default_rng(0)
    gaps, cells, drawn = np.full(len(points), np.inf, np.float32), np.zeros(len(points), int), 0
    for share in (1, 1, 1, 1, 2):
        count = share * size // 6
        # The largest of weight / exponential noise are a weighted draw without replacement.
        weights = np.minimum(gaps, 4) ** 2 / rng.standard_exponential(len(points))
        centres = points[np.argpartition(-weights, count)[:count]]
        nearest = _nearest(points, _index_of(centres))[:, 0]
        offsets = points - centres[nearest]
        distances = np.einsum("ij,ij->i", offsets, offsets)
        cells, gaps = np.where(distances < gaps, drawn + nearest, cells), np.minimum(gaps, distances)
        drawn += count
    return cells
