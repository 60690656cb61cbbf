"""The image encoder's answers, kept on disk. Each change to a recipe is calibrated from mostly the same images."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache as memoised
from pathlib import Path

import numpy as np

from flawscope.arrays import Array
from flawscope.io import cache, disks
from flawscope.io.atomic import replacing
from flawscope.models.networks import ENCODERS, Network
from flawscope.runtimes.engine import Engine, Engines, in_batches
from flawscope.runtimes.target import Target

KEPT_BYTES = 2 * 10**9  # A tile takes about 4 MB.


@dataclass
class CachedEncoder:
    engine: Engine
    folder: Path
    room: float  # bytes that it may still write

    def run(self, inputs: Mapping[str, Array], outputs: Sequence[str]) -> list[Array]:
        return in_batches(self._one, inputs, outputs, 1)

    def _one(self, inputs: Mapping[str, Array], outputs: Sequence[str]) -> list[Array]:
        digest = hashlib.sha256()
        for given in inputs.values():
            digest.update(str(given.shape).encode() + np.asarray(given).tobytes())
        with suppress(OSError):
            found = np.load(path := self.folder / f"{digest.hexdigest()}.npy")
            cache.renewed(path)
            return [found]
        (answer,) = map(np.asarray, self.engine.run(inputs, outputs))
        if answer.nbytes <= self.room:
            self.room -= answer.nbytes
            with suppress(OSError), replacing(path) as partial, partial.open("wb") as file:
                np.save(file, answer)
        return [answer]


def cached(target: Target, network: Network, engine: Engine, folder: Path, room: float) -> Engine:
    """Any other network than an image encoder is left as it is."""
    if network.kind not in ENCODERS:
        return engine
    cache.renewed(entry := folder / cache.fingerprint(target.engine_name(network), target.fingerprint()))
    return CachedEncoder(engine, entry, room)


def usual_folder() -> Path:
    return cache.root() / "features"


def caching(target: Target) -> Engines:
    """For one piece of work. It first makes room, from the answers that were used longest ago."""
    _trim(folder := usual_folder(), KEPT_BYTES)
    free, total = disks.space(folder)
    room = min(KEPT_BYTES, free - 2 * disks.low_mark(total))
    return memoised(lambda network: cached(target, network, target.engine(network), folder, room))


def _trim(folder: Path, kept_bytes: float) -> None:
    with suppress(OSError):  # Another process may be at it too.
        files = {path: path.stat() for path in folder.glob("*/*")}
        for path in sorted(files, key=lambda each: -files[each].st_mtime):
            if (kept_bytes := kept_bytes - files[path].st_size) < 0:
                path.unlink()
