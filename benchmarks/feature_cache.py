"""The image encoder's answers, kept on disk, so that a change to the scoring is tried without encoding again."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from flawscope.arrays import Array
from flawscope.io.atomic import replacing
from flawscope.models.networks import Network
from flawscope.runtimes.engine import Engine, in_batches
from flawscope.runtimes.target import Target


@dataclass(frozen=True)
class CachedEncoder:
    engine: Engine
    folder: Path

    def run(self, inputs: Mapping[str, Array], outputs: Sequence[str]) -> list[Array]:
        return in_batches(self._one, inputs, outputs, 1)

    def _one(self, inputs: Mapping[str, Array], outputs: Sequence[str]) -> list[Array]:
        digest = hashlib.sha256(b"".join(str(x.shape).encode() + x.tobytes() for x in inputs.values()))
        if not (path := self.folder / f"{digest.hexdigest()}.npy").exists():
            with replacing(path) as partial, partial.open("wb") as file:
                np.save(file, self.engine.run(inputs, outputs)[0])
        return [np.load(path)]


def install(folder: Path) -> None:
    """For the rest of this process. A tile takes about 4 MB."""
    usual = Target.engine

    def engine(target: Target, network: Network) -> Engine:
        loaded = usual(target, network)
        return CachedEncoder(loaded, folder / target.engine_name(network)) if network.layers else loaded

    Target.engine = engine  # type: ignore[method-assign, assignment]
