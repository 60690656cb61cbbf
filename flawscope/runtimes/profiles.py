"""The shapes that a graph may meet: for TensorRT's optimisation profiles, Triton's warm-up, and checks."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from flawscope.arrays import Array, relative_error
from flawscope.errors import EngineError
from flawscope.models.networks import Network, max_batch
from flawscope.recipes.descriptions import MAX_DESCRIPTIONS
from flawscope.runtimes.engine import Engine
from flawscope.runtimes.graphs import graph_card, graph_file
from flawscope.runtimes.onnxruntime import OnnxRuntimeEngine
from flawscope.stages.tiles import MAX_SIDE

Shape = tuple[int, ...]
_TOLERANCES = {"fp32": 0.01, "fp16": 0.05}
_INT8_TOLERANCE = 0.25


@dataclass(frozen=True)
class Span:
    least: Shape
    usual: Shape
    most: Shape


def graph_shapes(graph: Path) -> tuple[dict[str, Shape], dict[str, Shape]]:
    """Of its inputs and its outputs. -1 varies."""
    model = onnx.load(graph, load_external_data=False).graph
    inputs, outputs = (
        {each.name: tuple(axis.dim_value or -1 for axis in each.type.tensor_type.shape.dim) for each in side}
        for side in (model.input, model.output)
    )
    return inputs, outputs


def profile(network: Network) -> dict[str, Span]:
    card = graph_card(network)
    side = (2, 24 if network.kind == "clip_encoder" else 32, MAX_SIDE)
    px = tuple(card.patch_px * patches for patches in side) if card.patch_px else (28, 448, 16384)
    regions, points = (1, 3, 8), (3, 8, 16)
    varying: dict[str, Sequence[Shape]] = {  # each input's varying axes after the batch, in order
        "pixels": [px, px],
        "kept": [tuple(min(patches**2, 3 * side[1] ** 2) for patches in (1, *side[1:]))],
        "stages": [side, side],
        "text": [(2, 16, 1 + MAX_DESCRIPTIONS)],
        "points": [points],
        "labels": [points],
        **dict.fromkeys(("regions", "anchors", "cover"), (regions, side, side)),
    }
    spans = {}
    for name, (batch, *rest) in graph_shapes(graph_file(network))[0].items():
        ranges = iter(varying.get(name, ()))
        axes = [
            (1, 1, max_batch(network.kind) if batch < 0 else 1),
            *(next(ranges) if n < 0 else (n,) * 3 for n in rest),
        ]
        spans[name] = Span(*zip(*axes, strict=True))
    return spans


def example_inputs(network: Network) -> dict[str, Array]:
    """Of the usual shapes."""
    from flawscope.generated import specimen

    rng = np.random.default_rng(0)

    def example(name: str, shape: Shape) -> Array:
        if name == "pixels":
            return specimen(3000, 0, flaws=2, size=shape[1]).image[None]
        if name == "kept":
            return np.arange(shape[1])[None]
        if name in ("token_ids", "labels"):
            return rng.integers(1, 4, shape)
        if name in ("points", "cover"):
            return rng.random(shape, np.float32)
        return rng.standard_normal(shape, np.float32) * np.float32(0.1 if name in ("text", "embedding") else 1)

    return {name: example(name, span.usual) for name, span in profile(network).items()}


def require_like_fp32(engine: Engine, network: Network, form: str) -> dict[str, float]:
    """Each output's relative error against the FP32 graph on a CPU. It catches a broken engine, not a rough one."""
    inputs, outputs = example_inputs(network), list(graph_shapes(graph_file(network))[1])
    expected = OnnxRuntimeEngine(graph_file(network)).run(inputs, outputs)
    errors = {}
    for name, ours, theirs in zip(outputs, map(np.asarray, engine.run(inputs, outputs)), expected, strict=True):
        if network.kind == "grounding_dino":  # Rounding reorders proposals that nearly tie.
            ours, theirs = np.sort(ours, axis=1), np.sort(theirs, axis=1)
        errors[name] = relative_error(ours, theirs)
        if not errors[name] <= _TOLERANCES.get(form, _INT8_TOLERANCE):
            raise EngineError(
                f"{network.kind} in {form} differs from FP32 by {errors[name]:.2g} in {name!r}. Widen --precision."
            )
    return errors
