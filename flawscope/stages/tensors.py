"""Small pieces of the first look's graphs.

A graph's function is written once, in the array API. Export traces it with torch, and fitting may call it with NumPy.
So it holds no branch or loop that depends on a value or a size.
"""

from collections.abc import Callable
from typing import Any

from array_api_compat import array_namespace

from flawscope.arrays import Array

Named = dict[str, Array]  # a graph's outputs
_LAST = 1e30


def median(values: Array, chosen: Array | None = None) -> Array:
    """Of shape [1]. `chosen` is bool."""
    xp = array_namespace(values)
    among = xp.ones_like(values) > 0 if chosen is None else chosen
    ranked = xp.sort(xp.where(among, values, xp.full_like(values, _LAST)).reshape(-1), stable=False)
    count = xp.astype(among, xp.int64).sum().reshape(1)
    return (ranked[(count - 1) // 2] + ranked[count // 2]) / 2


def beside(grid: Array) -> tuple[Array, Array]:
    """The grid moved by one row, each way. The outer rows repeat."""
    xp = array_namespace(grid)
    return xp.concat([grid[:1], grid[:-1]]), xp.concat([grid[1:], grid[-1:]])


def over_3x3(grid: Array, combine: Callable[[Array, Array], Array]) -> Array:
    """[rows, columns, ...]: each value combined with its eight neighbours."""
    for _ in range(2):
        grid = combine(combine(*beside(grid)), grid).swapaxes(0, 1)
    return grid


def over_squares(planes: Array, side: int, reduce: Callable[..., Any]) -> Array:
    """From [n, a, b] to [n, b / side, a / side]. The innermost axis is never reduced, since that is slow."""
    count, _, length = planes.shape
    strips = reduce(planes.reshape(count, -1, side, length), axis=2).swapaxes(1, 2)
    return reduce(strips.reshape(count, -1, side, strips.shape[2]), axis=2)


def squares(vectors: Array) -> Array:
    """The squared length along the last axis."""
    return (vectors * vectors).sum(-1)
