"""What every runtime offers."""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

import numpy as np

from flawscope.arrays import Array
from flawscope.models.networks import Network


class Engine(Protocol):
    def run(self, inputs: Mapping[str, Array], outputs: Sequence[str]) -> list[Array]:
        """The named outputs, in order. The first axis of a network's tensors is the batch, which may have any size.

        Any tensor of the first look may be a `Resident` in place of an array.
        """
        ...


Engines = Callable[[Network], Engine]


def in_batches(
    run: Callable[[Mapping[str, Array], Sequence[str]], list[Array]],
    inputs: Mapping[str, Array],
    outputs: Sequence[str],
    size: int,
) -> list[Array]:
    """Call `run` on at most `size` items at a time."""
    if (count := next(iter(inputs.values())).shape[0]) <= size:
        return run(inputs, outputs)
    starts = range(0, count, size)
    answers = [run({name: x[start : start + size] for name, x in inputs.items()}, outputs) for start in starts]
    return [np.concatenate(parts) for parts in zip(*answers, strict=True)]
