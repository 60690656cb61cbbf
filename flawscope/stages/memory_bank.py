"""The memory bank of good patches, and what is left of a new patch once its neighbours there have explained it."""

from dataclasses import dataclass

import cv2
import numpy as np

from flawscope.arrays import Array

SHARDS = 4  # A patch gets one neighbour from each: a plain argmax, where the k nearest would need a sort.
_SEARCH_WIDTH = 96  # principal components that choose the neighbours; residuals are then taken in full
_CONTEXT = 0.3  # the weight of a patch's 3×3 surroundings, which steadies it against shifts of less than a patch
_COLOUR = 0.01  # of one Lab unit in the search, so that a patch finds neighbours of its own colour if there are any
_RIDGE = 0.05
_CHUNK = 256  # rows searched at once, so that their scores stay in the CPU's cache
_BATCH = 2048  # patches whose neighbours are held in memory at once


@dataclass(frozen=True)
class MemoryBank:
    descriptors: Array  # [n, width], shard after shard
    colours: Array  # [n, 3]
    basis: Array  # [width, _SEARCH_WIDTH]
    index: Array  # see index_of

    def signature(self) -> int:
        """Within one process, it tells this bank from others, and not from the same one built again."""
        return hash(self.index[-1].tobytes())


@dataclass(frozen=True)
class Match:
    """For each of some patches."""

    keys: Array  # see keys_of
    neighbours: Array  # [n, SHARDS] entries
    residuals: Array  # [n, width]
    distances: Array  # the cosine distance to the nearest neighbour
    colours: Array  # [n, SHARDS, 3], of the neighbours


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


def principal_axes(samples: Array) -> Array:
    some = samples[:: max(1, len(samples) // 16384)].astype(np.float32)
    centred = some - some.mean(axis=0)
    _, axes = np.linalg.eigh(centred.T @ centred)
    return np.ascontiguousarray(axes[:, ::-1][:, :_SEARCH_WIDTH])


def keys_of(patches: Array, colours: Array, basis: Array) -> Array:
    """What neighbours are chosen by: the principal components, and then the colour."""
    return np.hstack([patches @ basis, np.float32(_COLOUR) * colours])


def build(sums: Array, counts: Array, basis: Array) -> MemoryBank:
    """An entry for each cluster that is not empty. `sums` is [clusters, width + 3]: descriptor, then colour."""
    # A cluster's number alone decides its shard, so a slightly different engine leaves every entry where it was.
    filled = np.flatnonzero(counts)
    drawn = np.random.default_rng(0).integers(SHARDS, size=len(counts))[filled]
    shards = [filled[drawn == shard] for shard in range(SHARDS)]
    length = max(map(len, shards))  # Shorter ones repeat their entries, which changes no nearest one.
    order = np.concatenate([np.resize(shard if len(shard) else filled, length) for shard in shards])
    entries, colours = sums[order, :-3], sums[order, -3:] / counts[order, None].astype(np.float32)
    entries /= np.sqrt(np.einsum("ij,ij->i", entries, entries))[:, None]
    return MemoryBank(entries, colours, basis, index_of(keys_of(entries, colours, basis)))


def search(patches: Array, colours: Array, bank: MemoryBank, neighbours: Array | None = None) -> Match:
    """A blend of the neighbours explains what lies between good patches, such as an edge a few pixels further on.

    Finding them is most of the work, so those of an earlier match with the same bank can be given.
    """
    if len(patches) > _BATCH:
        runs = (slice(start, start + _BATCH) for start in range(0, len(patches), _BATCH))
        batches = (search(patches[x], colours[x], bank, None if neighbours is None else neighbours[x]) for x in runs)
        return Match(*map(np.concatenate, zip(*(vars(each).values() for each in batches), strict=True)))
    keys = keys_of(patches, colours, bank.basis)
    found = nearest(keys, bank.index, SHARDS) if neighbours is None else neighbours
    offsets = bank.descriptors[found]
    np.subtract(patches[:, None], offsets, out=offsets)
    gram = offsets @ offsets.swapaxes(1, 2)
    # The weights that sum to 1 and leave the least residual, held near equal by the ridge.
    weights = np.linalg.solve(gram + _RIDGE * np.eye(SHARDS, dtype=np.float32), np.ones_like(gram[..., :1]))
    residuals = (weights / weights.sum(axis=1, keepdims=True)).swapaxes(1, 2) @ offsets
    return Match(keys, found, residuals[:, 0], gram.diagonal(0, 1, 2).min(axis=1) / 2, bank.colours[found])


def index_of(points: Array) -> Array:
    """The nearest point has the largest q·p - |p|²/2. With |p|² as one more row, that is one matrix product."""
    return np.vstack([points.T, -0.5 * np.einsum("ij,ij->i", points, points)])


def nearest(queries: Array, index: Array, shards: int = 1) -> Array:
    """[n, shards] indices: the nearest in each of that many equal runs of the index."""
    extended = np.hstack([queries, np.ones((len(queries), 1), queries.dtype)])
    length = index.shape[1] // shards
    scores = (extended[i : i + _CHUNK] @ index for i in range(0, len(queries), _CHUNK))
    in_shard = np.concatenate([some.reshape(-1, shards, length).argmax(axis=2) for some in scores])
    return in_shard + length * np.arange(shards)


def clusters_of(points: Array, size: int) -> Array:
    """For each point, the number of its cluster, of at most `size`. Rare points stay alone; common ones are pooled.

    Centres are drawn in rounds, each of which favours the points that the earlier ones left uncovered.
    """
    if len(points) <= size:
        return np.arange(len(points))
    rng = np.random.default_rng(0)
    gaps, clusters = np.full(len(points), np.inf, np.float32), np.zeros(len(points), int)
    for share in (1, 1, 1, 1, 2):
        count = share * size // 6
        # The largest of weight / exponential noise are a weighted draw without replacement.
        weights = np.minimum(gaps, 4) ** 2 / rng.standard_exponential(len(points))
        centres = np.argpartition(-weights, count)[:count]
        found = centres[nearest(points, index_of(points[centres]))[:, 0]]
        offsets = points - points[found]
        distances = np.einsum("ij,ij->i", offsets, offsets)
        clusters, gaps = np.where(distances < gaps, found, clusters), np.minimum(gaps, distances)
    return np.unique(clusters, return_inverse=True)[1]
