"""What every runtime offers."""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from flawscope.arrays import Array
from flawscope.networks import Network


class Engine(Protocol):
    def run(self, inputs: Mapping[str, Array], outputs: Sequence[str]) -> list[Array]:
        """The named outputs, in order. The first axis of every tensor is the batch, which may have any size."""
        ...


Engines = Callable[[Network], Engine]
