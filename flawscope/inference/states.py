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
    anomaly_map: Array  # on the scale of the score; but raw and unscreened while there are regions to zoom on
    # The rest is only for a page that is suspicious, or does not pass.
    regions: Array | None = None  # [n, 4] boxes in patches, until the second look
    missing: Array | None = None  # the share of the map that zoom leaves alone, likewise
    kinds: Array | None = None  # [rows, columns, descriptions]
    frame: Array | None = None  # uint8, until SAM has encoded it
    boxes: Array | None = None  # the detector's, in fractions of the image
    windows: Array | None = None  # [n, 3] squares that SAM encoded: left, top and side in px
    embeddings: Array | None = None  # one for each window
    prompts: Array | None = None  # [points, 5]: each one's prompt, window, label, x and y

    def to_bytes(self) -> bytes:
        """For the way between two Triton models."""
        arrays = {name: np.ascontiguousarray(x) for name, x in vars(self).items() if isinstance(x, np.ndarray)}
        plain = json.dumps({name: x for name, x in vars(self).items() if name not in arrays})
        return safetensors.save(arrays | {_PLAIN: np.frombuffer(plain.encode(), np.uint8)})

    @classmethod
    def from_bytes(cls, packed: bytes) -> "Finding":
        arrays = safetensors.load(packed)
        plain = json.loads(arrays.pop(_PLAIN).tobytes())
        return cls(**arrays | plain | {"size_hw": tuple(plain["size_hw"])})
