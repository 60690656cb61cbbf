"""What is known of one part after each step of the pipeline.

detect ─┬─ Passed
        ├─ Suspicious ── zoom ─┬─ Passed
        │                      └─ Failed
        └─ Failed ── prompt ── Prompted
"""

import json
from dataclasses import dataclass, field

import numpy as np
from safetensors import numpy as safetensors

from flawscope.arrays import Array
from flawscope.stages import verdict
from flawscope.stages.registration import LOST

_PLAIN = "json"


@dataclass(frozen=True)
class Finding:
    size_hw: tuple[int, int]
    scores: dict[str, float]  # by check, on the users' scale
    anomaly_map: Array  # likewise
    review: float = field(default=verdict.REVIEW, kw_only=True)
    pose: Array = field(default_factory=lambda: LOST, kw_only=True)  # of the zones
    zones: dict[str, dict[str, float]] = field(default_factory=dict, kw_only=True)  # each one's `scores`
    tray_hw: tuple[int, ...] = field(default=(), kw_only=True)  # of the frame that it is a pocket of

    @property
    def score(self) -> float:
        return max(self.scores.values())

    @property
    def reasons(self) -> tuple[str, ...]:
        return verdict.reasons(self.scores, self.review)

    def to_bytes(self) -> bytes:
        """For the way between two Triton models."""
        arrays = {name: np.ascontiguousarray(x) for name, x in vars(self).items() if isinstance(x, np.ndarray)}
        plain = json.dumps([type(self).__name__, {name: x for name, x in vars(self).items() if name not in arrays}])
        return safetensors.save(arrays | {_PLAIN: np.frombuffer(plain.encode(), np.uint8)})

    @staticmethod
    def from_bytes(packed: bytes) -> "Finding":
        arrays = safetensors.load(packed)
        name, plain = json.loads(arrays.pop(_PLAIN).tobytes())
        state = next(each for each in (Passed, Suspicious, Failed, Prompted) if each.__name__ == name)
        return state(**arrays | plain | {name: tuple(plain[name]) for name in ("size_hw", "tray_hw")})


@dataclass(frozen=True)
class Passed(Finding):
    """Nothing more is to be done."""


@dataclass(frozen=True)
class Suspicious(Finding):
    """Only its surface is in doubt. The map is that check's, and is not yet screened."""

    frame: Array  # uint8
    boxes: Array  # the detector's, in fractions of the image
    logits: Array  # the head's map, or empty
    guesses: Array  # [rows, columns, descriptions], or empty
    regions: Array  # [n, 4] boxes to zoom on, in patches
    weights: Array  # of each patch


@dataclass(frozen=True)
class Failed(Finding):
    frame: Array
    boxes: Array
    logits: Array
    guesses: Array
    blame: Array  # a uint8 map: which of the `reasons` is the strongest there
    kinds: dict[str, list[str]]  # These two are as in regions.Names.
    named: Array


@dataclass(frozen=True)
class Prompted(Failed):
    windows: Array  # [n, 3] squares that SAM encoded: left, top and side in px
    embeddings: Array  # one for each window
    prompts: Array  # [points, 5]: each one's prompt, window, label, x and y
