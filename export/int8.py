"""An image encoder's INT8 form: symmetric Q/DQ nodes around its linear layers, calibrated on generated parts."""

from pathlib import Path

import onnx

from flawscope.generated import specimen
from flawscope.privacy import import_without_telemetry
from flawscope.runtimes.onnxruntime import OnnxRuntimeEngine

from .graph import relative_error, require_agreement

nncf = import_without_telemetry("nncf")

_CALIBRATION_PARTS, _CHECK_PARTS = range(1000, 1018), range(2000, 2004)
_TOLERANCE = 0.2


def _layers_to_quantise(model: onnx.ModelProto) -> set[str]:
    """The linear layers from the second attention on.

    The first block holds channels hundreds of times larger than the rest, and alone causes most of INT8's error.
    Attention itself stays in floating point, where the runtimes have a fused kernel.
    """
    weights = {tensor.name for tensor in model.graph.initializer}
    nodes = list(model.graph.node)
    second_attention = [i for i, node in enumerate(nodes) if node.op_type == "Softmax"][1]
    second_block = max(i for i in range(second_attention) if nodes[i].op_type == "LayerNormalization")
    return {node.name for node in nodes[second_block:] if node.op_type == "MatMul" and node.input[1] in weights}


def quantise(fp32_graph: Path, graph: Path, side: int) -> dict[str, float]:
    model = onnx.load(fp32_graph)
    output = model.graph.output[0].name
    chosen = _layers_to_quantise(model)
    images = [{"pixels": specimen(part, 0, flaws=2, size=side).image[None]} for part in _CALIBRATION_PARTS]
    quantised = nncf.quantize(
        model,
        nncf.Dataset(images),
        subset_size=len(images),
        preset=nncf.QuantizationPreset.PERFORMANCE,
        model_type=nncf.ModelType.TRANSFORMER,
        ignored_scope=nncf.IgnoredScope([n.name for n in model.graph.node if n.name not in chosen], validate=False),
        advanced_parameters=nncf.AdvancedQuantizationParameters(
            disable_bias_correction=True,
            # 7-bit weights: without VNNI, a CPU's 8-bit multiply saturates on full-range ones.
            overflow_fix=nncf.OverflowFix.ENABLE,
            smooth_quant_alphas=nncf.AdvancedSmoothQuantParameters(matmul=0.8),
        ),
    )
    onnx.save(quantised, graph)

    engines = OnnxRuntimeEngine(graph), OnnxRuntimeEngine(fp32_graph)
    errors = []
    for part in _CHECK_PARTS:
        unseen = {"pixels": specimen(part, 0, flaws=1, size=side).image[None]}
        errors.append(relative_error(*(engine.run(unseen, [output])[0] for engine in engines)))
    return require_agreement({output: sum(errors) / len(errors)}, _TOLERANCE, "INT8 and FP32")
