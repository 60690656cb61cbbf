"""Networks as data: where their weights come from, and the one statement of their tensors."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from flawscope import cache
from flawscope.errors import EngineError


@dataclass(frozen=True)
class Tensor:
    name: str
    dtype: str  # NumPy's name, or "bytes"
    shape: tuple[int, ...]  # -1 varies. A network's tensors have a batch axis before these.


@dataclass(frozen=True)
class Signature:
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]


SIGNATURES = {
    "dinov2_encoder": Signature(
        inputs=(Tensor("pixels", "uint8", (-1, -1, 3)),),
        outputs=(Tensor("patches", "float32", (-1, -1, -1)),),
    ),
}
QUANTISED = {"dinov2_encoder"}  # The other networks have no INT8 form.


class Network(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    kind: str  # a key of SIGNATURES, and the name of its export script and its Triton model
    source: str  # a folder, or a hub id as "owner/name@commit"
    layers: tuple[int, ...] = ()  # the encoder layers that are used, counted from 1

    def fingerprint(self) -> str:
        """Changes whenever the weights do."""
        return cache.fingerprint(self.model_dump(), _files_of(self.source))


def _files_of(source: str) -> list[tuple[str, int, int]]:
    path = Path(source)
    if not path.is_absolute():
        return []
    if not path.exists():
        raise EngineError(f"The weights at {source} are missing. Put them back there, or enroll again.")
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    return [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.is_file()]
