"""What is known of one page so far: the value that passes from each step of the pipeline to the next."""

import json
from dataclasses import dataclass

import numpy as np
from safetensors import numpy as safetensors

from flawscope.arrays import Array

_PLAIN = "json"


@dataclass(frozen=True)
class Finding:
    size_hw: tuple[int, int]
    score: float
    anomaly_map: Array

    def to_bytes(self) -> bytes:
        """For the way between two Triton models."""
        arrays = {name: np.ascontiguousarray(x) for name, x in vars(self).items() if isinstance(x, np.ndarray)}
        plain = json.dumps({name: x for name, x in vars(self).items() if name not in arrays})
        return safetensors.save(arrays | {_PLAIN: np.frombuffer(plain.encode(), np.uint8)})

    @classmethod
    def from_bytes(cls, packed: bytes) -> "Finding":
        arrays = safetensors.load(packed)
        plain = json.loads(arrays.pop(_PLAIN).tobytes())
        return cls(**arrays | {name: tuple(x) if isinstance(x, list) else x for name, x in plain.items()})
