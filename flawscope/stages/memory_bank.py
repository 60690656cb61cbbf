"""The memory bank of good patches, and what is left of a new patch once its neighbours there have explained it."""

from dataclasses import dataclass

import numpy as np
from array_api_compat import array_namespace, device

from flawscope.arrays import Array
from flawscope.stages.tensors import Named, beside, squares

SHARDS = 4  # A patch gets one neighbour from each: a plain argmax, where the k nearest would need a sort.
_SEARCH_WIDTH = 96  # principal components that choose the neighbours; residuals are then taken in full
_CONTEXT = 0.3  # the weight of a patch's 3×3 surroundings, which steadies it against shifts of less than a patch
_COLOUR = 0.01  # of one Lab unit in the search, so that a patch finds neighbours of its own colour if there are any
_RIDGE = 0.05
_CHUNK = 256  # rows searched at once, so that their scores stay in the CPU's cache


@dataclass(frozen=True)
class MemoryBank:
    descriptors: Array  # [n, width], shard after shard
    colours: Array  # [n, 3]
    basis: Array  # [width, _SEARCH_WIDTH]
    index: Array  # [SHARDS, ...]: see index_of


def describe(stages: Array, kept: Array, sources: Array) -> Named:
    """The graph from the encoder's [1, layers, kept, width] to unit `descriptors`. `sources` lays them on their grid.

    Their `total` shows whether all are numbers.
    """
    xp, tokens = array_namespace(stages), stages.reshape(stages.shape[1], -1).sum(0).reshape(stages.shape[2:])
    above, below = beside(sources)
    down = tokens[above.reshape(-1)] + tokens[sources.reshape(-1)] + tokens[below.reshape(-1)]
    numbers = xp.arange(down.shape[0], device=device(kept)).reshape(sources.shape)
    left, right = (each.swapaxes(0, 1).reshape(-1)[kept] for each in beside(numbers.swapaxes(0, 1)))
    around = down[left] + down[kept] + down[right]
    mixed = tokens + _CONTEXT / (1 - _CONTEXT) / 9 * around
    lengths = xp.sqrt(squares(mixed))
    return {"descriptors": mixed / lengths[:, None], "total": (lengths + 1 / lengths).sum().reshape(1)}


def principal_axes(samples: Array) -> Array:
    some = samples[:: max(1, len(samples) // 16384)].astype(np.float32)
    centred = some - some.mean(axis=0)
    _, axes = np.linalg.eigh(centred.T @ centred)
    return np.ascontiguousarray(axes[:, ::-1][:, :_SEARCH_WIDTH])


def keys_of(patches: Array, colours: Array, basis: Array) -> Array:
    """What neighbours are chosen by: the principal components, and then the colour."""
    return array_namespace(patches).concat([patches @ basis, _COLOUR * colours], axis=1)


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
    index = np.stack([index_of(keys) for keys in np.split(keys_of(entries, colours, basis), SHARDS)])
    return MemoryBank(entries, colours, basis, np.ascontiguousarray(index))


def match(
    patches: Array, grid: Array, places: Array, descriptors: Array, colours: Array, basis: Array, index: Array
) -> Named:
    """The graph that holds descriptors against a bank's four arrays. They lie at `places` in the `grid` of colours.

    A blend of the neighbours explains what lies between good patches, such as an edge a few pixels further on.

    keys: see keys_of
    residuals: [n, width]
    distances: the cosine distance to the nearest neighbour
    neighbour_colours: [n, SHARDS, 3]
    """
    xp, keys = array_namespace(patches), keys_of(patches, grid.reshape(-1, 3)[places], basis)
    found = xp.stack([_nearest(keys, index[shard]) + shard * index.shape[2] for shard in range(SHARDS)], axis=1)
    offsets = patches[:, None] - descriptors[found]
    gram = offsets @ offsets.swapaxes(1, 2)
    return {
        "keys": keys,
        "residuals": (_blend(gram)[:, None] @ offsets)[:, 0],
        "distances": xp.min(gram.reshape(-1, SHARDS**2)[:, :: SHARDS + 1], axis=1) / 2,
        "neighbour_colours": colours[found],
    }


def _blend(gram: Array) -> Array:
    """[n, SHARDS] weights that sum to 1 and leave the least residual, held near equal by the ridge.

    No runtime has a solver, so this is Gauss-Jordan elimination. The ridge makes every pivot positive.
    """
    xp = array_namespace(gram)
    shards = xp.arange(SHARDS, device=device(gram))
    unit = xp.astype(shards[:, None] == shards, gram.dtype)[..., None]
    system = xp.permute_dims(gram, (1, 2, 0)) + _RIDGE * unit
    system = xp.concat([system, xp.ones_like(system[:, :1])], axis=1)
    for k in range(SHARDS):
        system = system - (system[:, k : k + 1] - unit[:, k : k + 1]) * (system[k] / system[k, k])
    return (system[:, -1] / system[:, -1].sum(0)).swapaxes(0, 1)


def index_of(points: Array) -> Array:
    """The nearest point has the largest q·p - |p|²/2. With |p|² as one more row, that is one matrix product."""
    return np.vstack([points.T, -0.5 * np.einsum("ij,ij->i", points, points)])


def nearest(queries: Array, index: Array) -> Array:
    """For each query, the number of the nearest point."""
    return np.concatenate([_nearest(queries[i : i + _CHUNK], index) for i in range(0, len(queries), _CHUNK)])


def _nearest(queries: Array, index: Array) -> Array:
    xp = array_namespace(queries)
    return (xp.concat([queries, xp.ones_like(queries[:, :1])], axis=1) @ index).argmax(1)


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
        found = centres[nearest(points, index_of(points[centres]))]
        offsets = points - points[found]
        distances = np.einsum("ij,ij->i", offsets, offsets)
        clusters, gaps = np.where(distances < gaps, found, clusters), np.minimum(gaps, distances)
    return np.unique(clusters, return_inverse=True)[1]
