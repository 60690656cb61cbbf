"""Networks as data: where their weights come from, and the one statement of their tensors."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from flawscope.errors import EngineError
from flawscope.io import cache


@dataclass(frozen=True)
class Tensor:
    name: str
    dtype: str  # NumPy's name, or "bytes"
    shape: tuple[int, ...]  # -1 varies. A network's tensors have a batch axis before these.
    optional: bool = False


@dataclass(frozen=True)
class Signature:
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]


def _floats(name: str, *shape: int) -> Tensor:
    return Tensor(name, "float32", shape)


_PIXELS = Tensor("pixels", "uint8", (-1, -1, 3))
_TOKEN_IDS = Tensor("token_ids", "int64", (-1,))
_STAGES = _floats("stages", -1, -1, -1, -1)  # layers, rows, columns, width
_ENCODER = Signature((_PIXELS, Tensor("kept", "int64", (-1,))), (_floats("stages", -1, -1, -1),))  # layers, kept, width
_EMBEDDING = _floats("embedding", -1, -1, -1)  # width, rows, columns

SIGNATURES = {
    "dinov2_encoder": _ENCODER,
    "clip_encoder": _ENCODER,
    "text_encoder": Signature((_TOKEN_IDS, _floats("learned", -1, -1)), (_floats("features", -1),)),
    "prompt_tokens": Signature((_floats("product", -1),), (_floats("tokens", 2, -1, -1),)),
    "adci_head": Signature(
        (_STAGES, _floats("text", -1, -1)), (_floats("logits", -1, -1), _floats("kinds", -1, -1, -1))
    ),
    "star_graph": Signature(
        (_STAGES, _floats("regions", *[-1] * 5), _floats("anchors", *[-1] * 5), _floats("cover", -1, -1, -1)),
        (_floats("fused", -1, -1, -1, -1),),
    ),
    "expert": Signature((_PIXELS,), (_floats("map", -1, -1),)),
    "sd_upscaler": Signature((_PIXELS,), (Tensor("magnified", "uint8", (-1, -1, 3)),)),
    "grounding_dino": Signature((_PIXELS, _TOKEN_IDS), (_floats("boxes", -1, 4), _floats("confidences", -1))),
    "sam_encoder": Signature((_PIXELS,), (_EMBEDDING,)),
    "sam_decoder": Signature(
        (_EMBEDDING, _floats("points", -1, 2), Tensor("labels", "int64", (-1,))),
        (_floats("masks", -1, -1, -1), _floats("ious", -1)),
    ),
}
BUILT_IN = "built in"  # the source of the first look's own graphs, which are no networks of any preset
ENCODERS = ("dinov2_encoder", "clip_encoder")
_ONE_AT_A_TIME = {"grounding_dino", "sam_encoder", "sam_decoder", "expert", "sd_upscaler", "star_graph"}
_QUANTISED = {*ENCODERS, "sam_encoder"}
_MAX_QUANTISED_SIDE = 512  # Calibrating SAM on whole images would take a CPU hours.
# Prompts differ by little, and are encoded once. The last two are not ours to change.
_ALWAYS_FP32 = {"text_encoder", "prompt_tokens", "expert", "sd_upscaler"}


def max_batch(kind: str) -> int:
    return 1 if kind in _ONE_AT_A_TIME else 4


class Network(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    kind: str  # a key of SIGNATURES, and the name of its export script and its Triton model
    source: str  # an absolute path, or a hub id as "owner/name@commit"
    layers: tuple[int, ...] = ()  # an encoder's layers that are used, from 1; by default four, evenly spaced
    side: int = 0  # px, of a network whose input has a fixed size
    steps: int = 0  # of diffusion

    def as_kind(self, kind: str) -> "Network":
        """Another network from the same weights."""
        return self.model_copy(update={"kind": kind})

    def precision_under(self, precision: str, fastest_float: str) -> str:
        """What this network runs in when the image encoder runs in `precision`."""
        if self.kind in _ALWAYS_FP32:
            return "fp32"
        quantised = self.kind in _QUANTISED and self.side <= _MAX_QUANTISED_SIDE
        return fastest_float if precision == "int8" and not quantised else precision

    def fingerprint(self) -> str:
        """Changes whenever the weights do."""
        return cache.fingerprint(self.model_dump(exclude={"source", "steps"}), _identity(self.source))


def _identity(source: str) -> object:
    path = Path(source)
    if not path.is_absolute():
        return source
    if not path.exists():
        raise EngineError(f"The weights at {source} are missing. Put them back there, or enroll again.")
    if path.suffix == ".safetensors":  # A head is small, and is the same head wherever it lies.
        return hashlib.sha256(path.read_bytes()).hexdigest()
    files = sorted(path.rglob("*")) if path.is_dir() else [path]
    return [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.is_file()]
