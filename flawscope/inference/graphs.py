"""The graphs of the first look besides the encoder's. They have no weights, and ship in `flawscope/data/graphs`."""

from collections.abc import Callable

from flawscope.arrays import Array
from flawscope.checks import CHECKS
from flawscope.models.networks import BUILT_IN, Network
from flawscope.runtimes.engine import Engines
from flawscope.stages import memory_bank, resizing
from flawscope.stages.tensors import Named

TILE, DESCRIBE, MATCH = "tile", "describe", "match"
GRAPHS: dict[str, Callable[..., Named]] = {
    TILE: resizing.tile,
    DESCRIBE: memory_bank.describe,
    MATCH: memory_bank.match,
    **{name: check.graph for name, check in CHECKS.items()},
}
NETWORKS = {name: Network(kind=name, source=BUILT_IN) for name in GRAPHS}


def run(engines: Engines, graph: str, *outputs: str, **inputs: Array) -> list[Array]:
    """The outputs stay on the device. Other graphs take them as they are, and `np.asarray` reads them."""
    return engines(NETWORKS[graph]).run(inputs, outputs)
