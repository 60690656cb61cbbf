"""An image encoder's INT8 form: symmetric Q/DQ nodes around those of its linear layers that can bear them."""

import math
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx

from flawscope.arrays import Array, relative_error
from flawscope.privacy import import_without_telemetry
from flawscope.runtimes.graphs import GraphCard
from flawscope.runtimes.onnxruntime import OnnxRuntimeEngine

from .graph import require_agreement

nncf = import_without_telemetry("nncf")

_TOLERANCE, _LAYER_TOLERANCE = 0.2, 0.08
_PROBES = 5  # Not every image has huge tokens.
_SMOOTHING = 0.8  # SmoothQuant's alpha

Inputs = dict[str, Array]


def _linear_layers(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    """From the second attention on.

    The first block holds channels hundreds of times larger than the rest, and alone causes most of INT8's error.
    Attention itself stays in floating point, where the runtimes have a fused kernel.
    """
    weights = {tensor.name for tensor in model.graph.initializer}
    nodes = list(model.graph.node)
    second_attention = [i for i, node in enumerate(nodes) if node.op_type == "Softmax"][1]
    second_block = max(i for i in range(second_attention) if nodes[i].op_type == "LayerNormalization")
    return [node for node in nodes[second_block:] if node.op_type == "MatMul" and node.input[1] in weights]


def _rounding_error(activations: Array, weight: Array) -> float:
    """Of a layer's output for a typical token. A few huge tokens can leave the rest no levels at all."""
    tokens = activations.reshape(-1, len(weight))
    smooth = abs(tokens).max(axis=0) ** _SMOOTHING / abs(weight).max(axis=1) ** (1 - _SMOOTHING) + 1e-9
    step, some = smooth * abs(tokens / smooth).max() / 127, tokens[::8]
    weight_step = abs(weight * smooth[:, None]).max(axis=0) / 127 / smooth[:, None] + 1e-12
    rounded = (np.rint(some / step) * step) @ (np.rint(weight / weight_step) * weight_step)
    errors = np.linalg.norm(rounded - some @ weight, axis=1)
    return float(np.median(errors / (np.linalg.norm(some @ weight, axis=1) + 1e-9)))


def _choose(fp32_graph: Path, examples: Sequence[Inputs]) -> tuple[set[str], float]:
    """The layers to quantise, and their share of all multiplications."""
    model = onnx.load(fp32_graph)
    products = [node for node in model.graph.node if node.op_type in ("MatMul", "Conv")]
    values = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    wanted = sorted({name for node in products for name in (*node.input[:2], node.output[0])} - values.keys())
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in wanted)
    with tempfile.TemporaryDirectory() as scratch:
        onnx.save(model, probe := Path(scratch) / "probe.onnx")
        engine = OnnxRuntimeEngine(probe)
    chosen = _linear_layers(model)
    for inputs in examples:
        values |= dict(zip(wanted, engine.run(inputs, wanted), strict=True))
        chosen = [node for node in chosen if _rounding_error(*(values[name] for name in node.input)) < _LAYER_TOLERANCE]

    def multiplications(node: onnx.NodeProto) -> int:
        first, second = (values[name].shape for name in node.input[:2])
        return values[node.output[0]].size * (math.prod(second[1:]) if node.op_type == "Conv" else first[-1])

    return {node.name for node in chosen}, sum(map(multiplications, chosen)) / sum(map(multiplications, products))


def quantise(
    fp32_graph: Path, graph: Path, calibration: Sequence[Inputs], unseen: Sequence[Inputs], *, seven_bits: bool
) -> GraphCard:
    chosen, share = _choose(fp32_graph, calibration[:_PROBES])
    model = onnx.load(fp32_graph)
    output = model.graph.output[0].name
    quantised = nncf.quantize(
        model,
        nncf.Dataset(calibration),
        subset_size=len(calibration),
        preset=nncf.QuantizationPreset.PERFORMANCE,
        model_type=nncf.ModelType.TRANSFORMER,
        ignored_scope=nncf.IgnoredScope([n.name for n in model.graph.node if n.name not in chosen], validate=False),
        advanced_parameters=nncf.AdvancedQuantizationParameters(
            disable_bias_correction=True,
            overflow_fix=nncf.OverflowFix.ENABLE if seven_bits else nncf.OverflowFix.DISABLE,
            smooth_quant_alphas=nncf.AdvancedSmoothQuantParameters(matmul=_SMOOTHING),
        ),
    )
    onnx.save(quantised, graph)

    engines = OnnxRuntimeEngine(graph, any_weights=not seven_bits), OnnxRuntimeEngine(fp32_graph)
    errors = [relative_error(*(engine.run(x, [output])[0] for engine in engines)) for x in unseen]
    agreed = require_agreement({output: sum(errors) / len(errors)}, _TOLERANCE, "INT8 and FP32")
    return GraphCard(relative_error=agreed, int8_share=share)
