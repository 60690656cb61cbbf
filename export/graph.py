"""From a torch module to an ONNX file that is shown to agree with the original."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np
import torch
from tokenizers import Tokenizer

from flawscope.arrays import Array, relative_error
from flawscope.errors import EngineError
from flawscope.generated import specimen
from flawscope.io import cache
from flawscope.models.networks import Signature
from flawscope.runtimes.graphs import TOKENIZER_FILE, GraphCard
from flawscope.runtimes.onnxruntime import OnnxRuntimeEngine

_FP32_TOLERANCE = 1e-3
_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

Inputs = tuple[torch.Tensor, ...]


@dataclass(frozen=True)
class Exportable:
    module: torch.nn.Module
    # The first is traced. The others have other sizes, to show that none was frozen into the graph.
    examples: Sequence[Inputs]
    varying_axes: tuple[tuple[int, ...], ...]  # of each input
    # The network as its makers run it, where `module` rearranges it.
    original: Callable[..., Inputs] | None = None
    card: GraphCard = field(default_factory=GraphCard)
    tokenizer: Tokenizer | None = None
    error: Callable[[Array, Array], float] = relative_error


def sample_pixels(count: int, height: int, width: int) -> torch.Tensor:
    """uint8 [count, height, width, 3], of generated parts."""
    return torch.from_numpy(np.stack([cv2.resize(specimen(i + 1, 0).image, (width, height)) for i in range(count)]))


def normalised(
    pixels: torch.Tensor, mean: Sequence[float] = _IMAGENET_MEAN, std: Sequence[float] = _IMAGENET_STD
) -> torch.Tensor:
    """uint8 [batch, height, width, 3] to what a network takes."""
    return ((pixels.float() - 255 * torch.tensor(mean)) / (255 * torch.tensor(std))).permute(0, 3, 1, 2)


def digest_of(module: torch.nn.Module) -> str:
    """Tells weights apart by their values, whatever their source and their names."""
    each = (hashlib.sha256(weight.half().numpy().tobytes()).hexdigest() for weight in module.parameters())
    return cache.fingerprint(sorted(each))


def require_agreement(errors: dict[str, float], tolerance: float, between: str) -> dict[str, float]:
    for name, error in errors.items():
        if not error <= tolerance:
            raise EngineError(
                f"{between} differ by {error:.2g} in {name!r}, where {tolerance:g} is allowed. "
                "Try --precision fp32, or other versions of torch and transformers."
            )
    return errors


@torch.no_grad()
def write_checked(exportable: Exportable, signature: Signature, graph: Path) -> GraphCard:
    inputs, outputs = ([tensor.name for tensor in side] for side in (signature.inputs, signature.outputs))
    torch.onnx.export(
        exportable.module.eval(),
        exportable.examples[0],
        graph,
        input_names=inputs,
        output_names=outputs,
        dynamic_shapes=tuple(dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in exportable.varying_axes),
        opset_version=18,
        external_data=False,  # torch still puts the weights beside a graph that would pass 2 GB
        verbose=False,
    )
    engine = OnnxRuntimeEngine(graph)
    errors: dict[str, list[float]] = {name: [] for name in outputs}
    for example in exportable.examples:
        found = engine.run({name: x.numpy() for name, x in zip(inputs, example, strict=True)}, outputs)
        expected = (exportable.original or exportable.module)(*example)
        for name, ours, theirs in zip(outputs, found, expected, strict=True):
            errors[name].append(exportable.error(ours, theirs.numpy()) if ours.shape == theirs.shape else np.inf)
    worst = {name: float(np.max(values)) for name, values in errors.items()}
    require_agreement(worst, _FP32_TOLERANCE, "ONNX and torch")
    if exportable.tokenizer:
        exportable.tokenizer.save(str(graph.with_name(TOKENIZER_FILE)))
    return exportable.card.model_copy(update={"relative_error": worst})
